package io.github.picketlock;

import java.io.IOException;
import java.math.BigInteger;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.ProxySelector;
import java.net.SocketAddress;
import java.net.URI;
import java.net.URISyntaxException;
import java.net.UnknownHostException;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/**
 * Sends https requests through HTTPS_PROXY, unless NO_PROXY exempts them or they go to loopback. Without that variable
 * it follows the JVM's own settings, such as https.proxyHost. Plain http is never proxied, since the proxy would see
 * keys.
 */
final class EnvironmentProxy extends ProxySelector {
    private static final List<Proxy> DIRECT = List.of(Proxy.NO_PROXY);

    private final URI proxy;
    private final List<String> exemptions;

    EnvironmentProxy(Map<String, String> environment) {
        String setting = variable(environment, "HTTPS_PROXY");
        proxy = setting.isEmpty() ? null : parse(setting);
        exemptions = List.of(
                variable(environment, "NO_PROXY").toLowerCase(Locale.ROOT).split("[,\\s]+"));
    }

    @Override
    public List<Proxy> select(URI uri) {
        if (!uri.getScheme().equals("https")) {
            return DIRECT;
        }
        if (proxy == null) {
            ProxySelector standard = ProxySelector.getDefault();
            return standard == null ? DIRECT : standard.select(uri);
        }
        if (isExempt(uri)) {
            return DIRECT;
        }
        int port = proxy.getPort() > 0 ? proxy.getPort() : 80;
        return List.of(new Proxy(Proxy.Type.HTTP, InetSocketAddress.createUnresolved(proxy.getHost(), port)));
    }

    @Override
    public void connectFailed(URI uri, SocketAddress address, IOException failure) {
        // There is one proxy, so a failure changes no choice.
    }

    /** Returns the value of Proxy-Authorization for a request, or null. */
    String authorization(URI uri) {
        if (proxy == null || proxy.getUserInfo() == null || select(uri).equals(DIRECT)) {
            return null;
        }
        return "Basic " + Base64.getEncoder().encodeToString(proxy.getUserInfo().getBytes(StandardCharsets.UTF_8));
    }

    private boolean isExempt(URI uri) {
        String host = uri.getHost();
        return host.equals("localhost")
                || isInRange(host, "127.0.0.0/8")
                || isInRange(host, "::1/128")
                || exemptions.stream().anyMatch(rule -> matches(rule, host, uri.getPort()));
    }

    private static boolean matches(String rule, String host, int port) {
        if (rule.matches("[0-9a-f.:]+/\\d{1,3}")) {
            return isInRange(host, rule);
        }
        String name = rule.replaceFirst("^\\*?\\.", "").replaceFirst(":" + port + "$", "");
        return rule.equals("*") || host.equals(name) || host.endsWith("." + name) || host.equals("[" + rule + "]");
    }

    private static boolean isInRange(String host, String cidr) {
        String[] parts = cidr.split("/");
        String network = parts[0].contains(":") ? "[" + parts[0] + "]" : parts[0];
        if (!Endpoint.isIpAddress(host) || !Endpoint.isIpAddress(network)) {
            return false;
        }
        try {
            byte[] address = InetAddress.getByName(host).getAddress();
            byte[] base = InetAddress.getByName(network).getAddress();
            int differingBits =
                    new BigInteger(1, address).xor(new BigInteger(1, base)).bitLength();
            return address.length == base.length && differingBits <= base.length * 8 - Integer.parseInt(parts[1]);
        } catch (UnknownHostException malformed) {
            return false;
        }
    }

    private static String variable(Map<String, String> environment, String name) {
        String upper = Arguments.trim(environment.getOrDefault(name, ""));
        return upper.isEmpty() ? Arguments.trim(environment.getOrDefault(name.toLowerCase(Locale.ROOT), "")) : upper;
    }

    private static URI parse(String setting) {
        String rule = "HTTPS_PROXY must be HOST:PORT or an http URL"; // the setting may hold a password
        try {
            var uri = new URI(setting.contains("://") ? setting : "http://" + setting);
            Arguments.require("http".equalsIgnoreCase(uri.getScheme()) && uri.getHost() != null, rule);
            return uri;
        } catch (URISyntaxException e) {
            throw new IllegalArgumentException(rule);
        }
    }
}
