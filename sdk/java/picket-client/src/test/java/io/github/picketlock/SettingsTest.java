package io.github.picketlock;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class SettingsTest {
    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            n1                          | http://n1:7400
            N1:81                       | http://n1:81
            '\uFEFF a, b:1 ,,a\t'       | http://a:7400 http://b:1
            HTTPS://locks.test/picket// | https://locks.test:443/picket
            http://locks.test           | http://locks.test:80
            [::1]                       | http://[::1]:7400
            """)
    void endpointsAreReadAsMeant(String given, String meant) {
        assertThat(Endpoint.parseAll(given, false)).map(Endpoint::toString).containsExactly(meant.split(" "));
    }

    @ParameterizedTest
    @ValueSource(strings = {" ", "ftp://a", "a:0", "a:65536", "a:b", "::1", "http://a?x=1", "a;b", "me:secret@a"})
    void aBadEndpointIsRefused(String given) {
        assertThatIllegalArgumentException()
                .isThrownBy(() -> Endpoint.parseAll(given, false))
                .withMessageNotContaining("secret");
    }

    @Test
    void theEnvironmentGivesDefaultsThatTheBuilderOverrides() {
        var environment = Map.of(
                "PICKET_ENDPOINTS", "a,b\r\n",
                "PICKET_API_KEY", " key\n",
                "PICKET_CLUSTER", "ID",
                "PICKET_CA_FILE", "ca.pem");
        Config config = new PicketBuilder(environment).config();
        assertThat(config.endpoints()).map(Endpoint::toString).containsExactly("https://a:7400", "https://b:7400");
        assertThat(List.of(config.apiKey(), config.cluster())).containsExactly("key", "ID");
        assertThat(new PicketBuilder(environment)
                        .apiKeyFile(Path.of("file"))
                        .config()
                        .apiKey())
                .isNull();
        assertThat(new PicketBuilder(Map.of()).config().endpoints()).hasToString("[http://127.0.0.1:7400]");
        assertThatIllegalArgumentException()
                .isThrownBy(new PicketBuilder(environment).endpoints("http://a")::config)
                .withMessageContaining("https://");
    }

    @Test
    void aBadKeyOrFileIsRefusedAtOnceAndTheKeyIsNotShown(@TempDir Path folder) throws IOException {
        Path file = Files.writeString(folder.resolve("file"), "secret\nsecond line");
        assertThatIllegalArgumentException()
                .isThrownBy(new PicketBuilder(Map.of()).apiKeyFile(file)::connect)
                .withMessageContaining(file.toString())
                .withMessageNotContaining("secret");
        assertThatIllegalArgumentException()
                .isThrownBy(new PicketBuilder(Map.of()).caFile(file)::connect)
                .withMessageContaining("PEM");
        assertThatIllegalArgumentException()
                .isThrownBy(new PicketBuilder(Map.of()).caFile(folder.resolve("absent"))::connect)
                .withMessageContaining("cannot be read");
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            ''                 | https://a.corp.test:7400 | true
            ''                 | http://a.corp.test:7400  | false
            ''                 | https://127.0.0.2:7400   | false
            *                  | https://a.corp.test:7400 | false
            'x.test, .CORP.test' | https://a.corp.test:7400 | false
            corp.test          | https://a.corp.test:7400 | false
            orp.test           | https://a.corp.test:7400 | true
            a.corp.test:7400   | https://a.corp.test:7400 | false
            a.corp.test:443    | https://a.corp.test:7400 | true
            10.0.0.0/8         | https://10.9.8.7:7400    | false
            10.0.0.0/16        | https://10.9.8.7:7400    | true
            fd00::/8           | https://[fd00::1]:7400   | false
            """)
    void httpsProxyIsUsedUnlessNoProxyExemptsTheHost(String noProxy, URI uri, boolean proxied) {
        var selector = new EnvironmentProxy(Map.of("https_proxy", "me:p%40ss@proxy.test:3128", "NO_PROXY", noProxy));
        var proxy = new Proxy(Proxy.Type.HTTP, InetSocketAddress.createUnresolved("proxy.test", 3128));
        assertThat(selector.select(uri)).containsExactly(proxied ? proxy : Proxy.NO_PROXY);
        assertThat(selector.authorization(uri)).isEqualTo(proxied ? "Basic bWU6cEBzcw==" : null);
    }
}
