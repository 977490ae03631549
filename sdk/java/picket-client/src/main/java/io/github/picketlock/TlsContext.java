package io.github.picketlock;

import java.security.SecureRandom;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import javax.net.ssl.KeyManager;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLContextSpi;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLServerSocketFactory;
import javax.net.ssl.SSLSessionContext;
import javax.net.ssl.SSLSocketFactory;
import javax.net.ssl.TrustManager;

/**
 * Gives each new connection the latest SSLContext, and the name that its certificate must have. HttpClient would fix
 * the context for good, and would check a connection to one of a name's addresses against that address.
 */
final class TlsContext extends SSLContextSpi {
    private final Supplier<SSLContext> latest;
    private final UnaryOperator<String> nameOfAddress;

    private TlsContext(Supplier<SSLContext> latest, UnaryOperator<String> nameOfAddress) {
        this.latest = latest;
        this.nameOfAddress = nameOfAddress;
    }

    /** The function takes HOST:PORT, and returns the name that was resolved to it, or null. */
    static SSLContext of(Supplier<SSLContext> latest, UnaryOperator<String> nameOfAddress) {
        return new SSLContext(
                new TlsContext(latest, nameOfAddress), latest.get().getProvider(), "TLS") {};
    }

    @Override
    protected SSLEngine engineCreateSSLEngine(String host, int port) {
        boolean bareIpv6 = host.contains(":") && !host.startsWith("[");
        String name = nameOfAddress.apply((bareIpv6 ? "[" + host + "]" : host) + ":" + port);
        return latest.get().createSSLEngine(name != null ? name : host, port);
    }

    @Override
    protected SSLEngine engineCreateSSLEngine() {
        return latest.get().createSSLEngine();
    }

    @Override
    protected SSLParameters engineGetDefaultSSLParameters() {
        return latest.get().getDefaultSSLParameters();
    }

    @Override
    protected SSLParameters engineGetSupportedSSLParameters() {
        return latest.get().getSupportedSSLParameters();
    }

    @Override
    protected SSLSessionContext engineGetClientSessionContext() {
        return latest.get().getClientSessionContext();
    }

    @Override
    protected SSLSessionContext engineGetServerSessionContext() {
        return latest.get().getServerSessionContext();
    }

    @Override
    protected SSLSocketFactory engineGetSocketFactory() {
        return latest.get().getSocketFactory();
    }

    @Override
    protected SSLServerSocketFactory engineGetServerSocketFactory() {
        return latest.get().getServerSocketFactory();
    }

    @Override
    protected void engineInit(KeyManager[] keys, TrustManager[] trust, SecureRandom random) {
        throw new UnsupportedOperationException("the context is initialized already");
    }
}
