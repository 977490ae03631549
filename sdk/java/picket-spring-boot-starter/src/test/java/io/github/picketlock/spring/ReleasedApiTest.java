package io.github.picketlock.spring;

import io.github.picketlock.testing.ReleasedApi;
import java.io.IOException;
import org.junit.jupiter.api.Test;

class ReleasedApiTest {
    @Test
    void nothingReleasedIsGone() throws IOException {
        ReleasedApi.assertNothingIsGone("picket-spring-boot-starter");
    }
}
