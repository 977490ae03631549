package io.github.picketlock.conformance;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** One request of the conformance suite's line protocol. Every value is kept as a list of texts. */
record Message(Map<String, List<String>> fields) {
    private static final JsonFactory JSON = new JsonFactory();

    static Message parse(String line) throws IOException {
        var fields = new HashMap<String, List<String>>();
        try (JsonParser in = JSON.createParser(line)) {
            List<String> values = null;
            for (JsonToken token; (token = in.nextToken()) != null; ) {
                if (token == JsonToken.FIELD_NAME) {
                    values = new ArrayList<>();
                    fields.put(in.currentName(), values);
                } else if (token.isScalarValue() && token != JsonToken.VALUE_NULL) {
                    values.add(in.getText());
                }
            }
        }
        return new Message(fields);
    }

    /** Writes one line to standard output, in one piece. */
    static void write(Map<String, Object> reply) {
        var line = new ByteArrayOutputStream();
        try (JsonGenerator out = JSON.createGenerator(line)) {
            out.writeStartObject();
            for (var field : reply.entrySet()) {
                out.writeObjectField(field.getKey(), field.getValue());
            }
            out.writeEndObject();
            out.writeRaw('\n');
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        System.out.writeBytes(line.toByteArray());
        System.out.flush();
    }

    List<String> list(String name) {
        return fields.getOrDefault(name, List.of());
    }

    Optional<String> optional(String name) {
        return list(name).stream().findFirst();
    }

    String text(String name) {
        return optional(name).orElse("");
    }

    Optional<Integer> number(String name) {
        return optional(name).map(Integer::valueOf);
    }

    Optional<Duration> millis(String name) {
        return optional(name).map(Long::valueOf).map(Duration::ofMillis);
    }
}
