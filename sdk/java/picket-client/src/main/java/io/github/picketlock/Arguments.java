package io.github.picketlock;

import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import java.util.regex.Pattern;

/** The cluster's limits on arguments. Checking them here fails a bad call in its own thread, with no round trip. */
final class Arguments {
    static final Duration MAX_DURATION = Duration.ofDays(7);

    private static final Duration MIN_TTL = Duration.ofMillis(500);
    private static final int MAX_NAME_BYTES = 512;
    private static final int MAX_LABEL_BYTES = 256;
    private static final int MAX_VALUE_BYTES = 4096;
    private static final int MAX_LOCKS = 64;
    private static final long MAX_TOKEN = (1L << 53) - 1;
    private static final Pattern BLANK_ENDS = Pattern.compile("^[\\s\\p{Z}\\uFEFF]+|[\\s\\p{Z}\\uFEFF]+$");

    private Arguments() {}

    static String name(String name) {
        text("a lock's name", name, MAX_NAME_BYTES);
        require(!name.isEmpty(), "a lock's name must not be empty");
        require(name.chars().noneMatch(Character::isISOControl), "a lock's name must not hold a control character");
        require(
                !isBlank(name.charAt(0)) && !isBlank(name.charAt(name.length() - 1)),
                "a lock's name must not begin or end with white space or a byte-order mark");
        return name;
    }

    /** Returns the names sorted and each once, so that equal sets give equal lists. */
    static List<String> names(Collection<String> names) {
        List<String> distinct =
                names.stream().map(Arguments::name).distinct().sorted().toList();
        range("the number of locks", distinct.size(), 1, MAX_LOCKS);
        return distinct;
    }

    static String label(String label) {
        return text("label", label, MAX_LABEL_BYTES);
    }

    static String value(String value) {
        return text("value", value, MAX_VALUE_BYTES);
    }

    static long token(long token) {
        range("token", token, 1, MAX_TOKEN);
        return token;
    }

    static Duration ttl(Duration ttl) {
        return duration("ttl", ttl, MIN_TTL);
    }

    static Duration duration(String what, Duration duration, Duration least) {
        Objects.requireNonNull(duration, what);
        if (duration.compareTo(least) < 0 || duration.compareTo(MAX_DURATION) > 0) {
            throw new IllegalArgumentException(
                    what + " must be from " + least.toMillis() + " ms to 7 days, not " + duration);
        }
        return duration;
    }

    static void range(String what, long number, long least, long most) {
        if (number < least || number > most) {
            throw new IllegalArgumentException(what + " must be from " + least + " to " + most + ", not " + number);
        }
    }

    static void require(boolean condition, String message) {
        if (!condition) {
            throw new IllegalArgumentException(message);
        }
    }

    /** Removes what a file or a paste leaves around a setting. */
    static String trim(String setting) {
        return BLANK_ENDS.matcher(setting).replaceAll("");
    }

    /** Returns text that the client made up itself, such as a thread's name, cut to fit a label. */
    static String fitLabel(String text) {
        return text.codePoints()
                .map(c -> isSurrogate(c) ? '?' : c)
                .limit(text.chars().allMatch(c -> c < 0x80) ? MAX_LABEL_BYTES : MAX_LABEL_BYTES / 4)
                .collect(StringBuilder::new, StringBuilder::appendCodePoint, StringBuilder::append)
                .toString();
    }

    private static String text(String what, String text, int maxBytes) {
        Objects.requireNonNull(text, what);
        // UTF-8 would turn every unpaired surrogate into '?', so that two names became one.
        if (text.codePoints().anyMatch(Arguments::isSurrogate)) {
            throw new IllegalArgumentException(what + " must not hold half of a surrogate pair");
        }
        int bytes = text.getBytes(StandardCharsets.UTF_8).length;
        if (bytes > maxBytes) {
            throw new IllegalArgumentException(what + " must be at most " + maxBytes + " bytes, not " + bytes);
        }
        return text;
    }

    private static boolean isSurrogate(int codePoint) {
        return Character.getType(codePoint) == Character.SURROGATE;
    }

    private static boolean isBlank(char c) {
        return Character.isSpaceChar(c) || c == '\uFEFF';
    }
}
