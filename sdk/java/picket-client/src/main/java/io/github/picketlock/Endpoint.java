package io.github.picketlock;

import java.net.URI;
import java.net.URISyntaxException;
import java.util.List;
import java.util.Locale;
import java.util.regex.Pattern;

/**
 * An address at which to reach the cluster.
 *
 * @param host a name or an IP address, with brackets round one of IPv6
 * @param prefix a path with no slash at its end, or empty
 */
record Endpoint(boolean tls, String host, int port, String prefix) {
    private static final int DEFAULT_PORT = 7400;
    private static final int MAX_PORT = 65_535;
    private static final Pattern SEPARATORS = Pattern.compile("[,\\s\\p{Z}\\uFEFF]+");
    private static final Pattern IP_ADDRESS = Pattern.compile("\\d{1,3}(\\.\\d{1,3}){3}|\\[.*]");

    /** Parses a list with commas or white space between its items. With tls, a bare host means https. */
    static List<Endpoint> parseAll(String list, boolean tls) {
        List<Endpoint> endpoints = SEPARATORS
                .splitAsStream(list)
                .filter(text -> !text.isEmpty())
                .map(text -> parse(text, tls))
                .distinct()
                .toList();
        Arguments.require(!endpoints.isEmpty(), "the list of endpoints is empty");
        return endpoints;
    }

    static Endpoint parse(String text, boolean tls) {
        Arguments.require(!text.contains("@"), "an endpoint must hold no user or password: give an API key instead");
        boolean bare = !text.contains("://");
        String rule = "an endpoint must be HOST, HOST:PORT, or an http or https URL with no query, not " + text
                + (text.contains("_") ? " (Java accepts no underscore in a host's name)" : "");
        URI uri;
        try {
            uri = new URI(bare ? (tls ? "https://" : "http://") + text : text);
        } catch (URISyntaxException e) {
            throw new IllegalArgumentException(rule, e);
        }
        boolean https = "https".equalsIgnoreCase(uri.getScheme());
        Arguments.require(https || "http".equalsIgnoreCase(uri.getScheme()), rule);
        Arguments.require(uri.getHost() != null && uri.getPort() != 0 && uri.getPort() <= MAX_PORT, rule);
        Arguments.require(uri.getRawQuery() == null && uri.getRawFragment() == null, rule);
        Arguments.require(https || !tls, "the endpoint " + text + " would not use the TLS settings: write https://");
        int usualPort = bare ? DEFAULT_PORT : https ? 443 : 80;
        return new Endpoint(
                https,
                uri.getHost().toLowerCase(Locale.ROOT),
                uri.getPort() > 0 ? uri.getPort() : usualPort,
                uri.getRawPath().replaceAll("/+$", ""));
    }

    static boolean isIpAddress(String host) {
        return IP_ADDRESS.matcher(host).matches();
    }

    Endpoint withHost(String otherHost) {
        return new Endpoint(tls, otherHost, port, prefix);
    }

    String address() {
        return host + ":" + port;
    }

    @Override
    public String toString() {
        return (tls ? "https://" : "http://") + address() + prefix;
    }
}
