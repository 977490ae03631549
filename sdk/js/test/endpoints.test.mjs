import assert from "node:assert/strict";
import { test } from "node:test";

import { resolveSettings } from "../dist/settings.js";

test("endpoints are read as people write them", () => {
  for (const [endpoints, want] of [
    ["n1", ["http://n1:7400/"]],
    ["N1:80/picket", ["http://n1/picket/"]],
    ["n1/picket//", ["http://n1:7400/picket/"]],
    ["[::1], [::1]:7401", ["http://[::1]:7400/", "http://[::1]:7401/"]],
    ["\uFEFFn1:1,\r\nhttps://n2/ n1:1,\r\n", ["http://n1:1/", "https://n2/"]],
  ]) {
    assert.deepEqual(resolveSettings({ endpoints }).endpoints.map(String), want);
  }
});
