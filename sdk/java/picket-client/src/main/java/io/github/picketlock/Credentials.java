package io.github.picketlock;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Consumer;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;

/** The API key and the trusted authorities. Those that come from files follow the files' changes. */
final class Credentials {
    private static final int MAX_FILE_BYTES = 4 << 20;

    private final Log log;
    private final List<WatchedFile> files = new ArrayList<>();
    private final ReentrantLock reloading = new ReentrantLock();
    private volatile String key;
    private volatile SSLContext tls;
    private volatile int version;

    /** Throws IllegalArgumentException if a file cannot be used. */
    Credentials(Config config, Log log) {
        this.log = log;
        key = config.apiKey();
        tls = config.sslContext();
        if (config.apiKeyFile() != null) {
            files.add(new WatchedFile("API key file", config.apiKeyFile(), text -> key = checkKey(text)));
        }
        if (config.caFile() != null) {
            files.add(new WatchedFile("CA file", config.caFile(), text -> tls = trusting(text)));
        } else if (tls == null) {
            tls = defaultContext();
        }
        files.forEach(WatchedFile::load);
    }

    /** Returns the key without what a file or a paste leaves round it. No message may show it. */
    static String checkKey(String text) {
        String key = Arguments.trim(text);
        Arguments.require(key.matches("[!-~]+"), "an API key must be one word of printable ASCII");
        return key;
    }

    /** Returns null if there is no key. */
    String key() {
        return key;
    }

    SSLContext tls() {
        return tls;
    }

    /** Returns a number that rises after each change. */
    int version() {
        return version;
    }

    boolean hasFiles() {
        return !files.isEmpty();
    }

    /** Reads the files again. This blocks, so the event loop must not call it. */
    void reload() {
        reloading.lock();
        try {
            files.forEach(WatchedFile::reload);
        } finally {
            reloading.unlock();
        }
    }

    private static SSLContext defaultContext() {
        try {
            return SSLContext.getDefault();
        } catch (GeneralSecurityException e) {
            throw new IllegalStateException("the JVM's TLS settings cannot be loaded", e);
        }
    }

    private static SSLContext trusting(String pem) {
        try {
            KeyStore authorities = KeyStore.getInstance(KeyStore.getDefaultType());
            authorities.load(null, null);
            var in = new ByteArrayInputStream(pem.replace("\uFEFF", "").getBytes(StandardCharsets.UTF_8));
            for (Certificate authority : CertificateFactory.getInstance("X.509").generateCertificates(in)) {
                authorities.setCertificateEntry("authority-" + authorities.size(), authority);
            }
            if (authorities.size() == 0) {
                throw new CertificateException("it is empty");
            }
            var trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
            trust.init(authorities);
            SSLContext context = SSLContext.getInstance("TLS");
            context.init(null, trust.getTrustManagers(), null);
            return context;
        } catch (GeneralSecurityException | IOException e) {
            throw new IllegalArgumentException("it must hold PEM certificates: " + e.getMessage(), e);
        }
    }

    private final class WatchedFile {
        private final String description;
        private final Path path;
        private final Consumer<String> apply;
        private String contents;
        private String problem;

        WatchedFile(String kind, Path path, Consumer<String> apply) {
            description = "the " + kind + " " + path;
            this.path = path;
            this.apply = apply;
        }

        void load() {
            try (InputStream in = Files.newInputStream(path)) {
                String text = new String(in.readNBytes(MAX_FILE_BYTES), StandardCharsets.UTF_8);
                if (!text.equals(contents)) {
                    apply.accept(text);
                    contents = text;
                    version++;
                }
            } catch (IOException e) {
                throw new IllegalArgumentException(description + " cannot be read: " + e, e);
            } catch (IllegalArgumentException e) {
                throw new IllegalArgumentException(description + " cannot be used: " + e.getMessage(), e);
            }
        }

        void reload() {
            try {
                load();
                problem = null;
            } catch (IllegalArgumentException e) {
                if (!e.getMessage().equals(problem)) {
                    problem = e.getMessage();
                    log.warn("Picket keeps the last good contents, because " + problem);
                }
            }
        }
    }
}
