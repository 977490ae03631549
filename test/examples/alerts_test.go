package examples

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// A standby hangs up and asks again every 3 s. That must not count as a failed call.
func TestStandbyRaisesNoAlert(t *testing.T) {
	t.Parallel()
	l := python(t)
	node := testcluster.Start(t, testcluster.Config{Nodes: 1}).Nodes[0]
	s := settings{lock: "primary", ttl: long, wait: long, endpoints: []string{node.Listen}}
	holder := l.start(t, s)
	holder.token()
	standby := l.start(t, s)

	var metrics []byte
	hungUp := regexp.MustCompile(`(?m)^picket_calls_total\{call="acquire",outcome="canceled"\} [1-9]`)
	testcluster.Eventually(t, "the standby to hang up", func(ctx context.Context) (err error) {
		if _, metrics, err = node.Raw(ctx, http.MethodGet, "/metrics", nil); err == nil && !hungUp.Match(metrics) {
			return fmt.Errorf("no match for %s", hungUp)
		}
		return err
	})
	alerts := must.Get(os.ReadFile("../../deploy/prometheus/alerts.yml"))
	failures := regexp.MustCompile(`picket_calls_total\{outcome=~"([^"]+)"`).FindSubmatch(alerts)[1]
	if counted := regexp.MustCompile(fmt.Sprintf(`(?m)^picket_calls_total\{.*outcome="(%s)"\} [1-9].*`, failures)).Find(metrics); counted != nil {
		t.Errorf("PicketCallsFailing would count %s", counted)
	}
	holder.finish()
	standby.token()
	standby.finish()
}
