package io.github.picketlock.shedlock;

import io.github.picketlock.testing.ReleasedApi;
import java.io.IOException;
import org.junit.jupiter.api.Test;

class ReleasedApiTest {
    @Test
    void nothingReleasedIsGone() throws IOException {
        ReleasedApi.assertNothingIsGone("picket-shedlock");
    }
}
