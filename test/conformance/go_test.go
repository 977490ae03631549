package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
)

// With this argument the test program is the Go client's driver.
const goDriverArg = "go-driver"

func TestGo(t *testing.T) { runSuite(t, []string{os.Args[0], goDriverArg}) }

type goDriver struct {
	clients sync.Map // of *client.Client
	cancels sync.Map // of context.CancelFunc, by handle
	locks   sync.Map // of goLock, by handle
	running sync.WaitGroup

	writing sync.Mutex
	out     *json.Encoder
}

// goLock is a Lock or a Leadership.
type goLock interface {
	Token() uint64
	Context() context.Context
	SetValue(context.Context, string) error
}

func serveGoDriver(in io.Reader, out io.Writer) {
	d := &goDriver{out: json.NewEncoder(out)}
	defer d.running.Wait()
	for lines := json.NewDecoder(in); ; {
		var r request
		if lines.Decode(&r) != nil {
			return
		}
		ctx := context.Background()
		if r.Op == "lock" || r.Op == "campaign" {
			var cancel context.CancelFunc
			ctx, cancel = context.WithCancel(ctx)
			d.cancels.Store(r.Handle, cancel)
		}
		d.running.Go(func() {
			answer, err := d.run(ctx, r)
			if answer.N = r.N; err != nil {
				refusal, ok := errors.AsType[*api.Error](err)
				answer.Error, answer.Message, answer.OutcomeUnknown = errorKind(err), err.Error(), ok && refusal.Code == api.CodeOutcomeUnknown
			}
			d.write(answer)
		})
	}
}

func (d *goDriver) write(r reply) {
	d.writing.Lock()
	defer d.writing.Unlock()
	_ = d.out.Encode(r) // the suite has gone
}

func errorKind(err error) string {
	for kind, target := range map[string]error{
		"busy": client.ErrBusy, "deadlock": client.ErrDeadlock, "lost": client.ErrLost, "denied": client.ErrDenied,
		"invalid": client.ErrInvalid, "unavailable": client.ErrUnavailable, "closed": client.ErrClosed, "cancelled": context.Canceled,
	} {
		if errors.Is(err, target) {
			return kind
		}
	}
	return "other"
}

func ms(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func load[T any](m *sync.Map, key string) T {
	stored, _ := m.Load(key)
	value, _ := stored.(T)
	return value
}

func (d *goDriver) run(ctx context.Context, r request) (answer reply, err error) {
	c, lock := load[*client.Client](&d.clients, r.Client), load[goLock](&d.locks, r.Handle)
	switch r.Op {
	case "connect":
		c, err = client.New(client.Config{
			Endpoints: r.Endpoints, TTL: ms(r.TTLMs), Timeout: ms(r.TimeoutMs),
			Cluster: r.Cluster, APIKey: r.Key, APIKeyFile: r.KeyFile, CAFile: r.CAFile,
		})
		d.clients.Store(r.Client, c)
	case "lock", "campaign":
		if lock, err = acquire(ctx, c, r); err == nil {
			answer.Token = lock.Token()
			d.locks.Store(r.Handle, lock)
			d.running.Go(func() { d.signalLoss(r.Handle, lock.Context()) })
		}
	case "cancel":
		load[context.CancelFunc](&d.cancels, r.Handle)()
	case "unlock":
		if leadership, ok := lock.(*client.Leadership); ok {
			return answer, leadership.Resign(ctx)
		}
		err = lock.(*client.Lock).Unlock(ctx)
	case "held":
		answer.Held = lock.Context().Err() == nil
	case "extend":
		err = lock.(*client.Lock).Extend(ctx, ms(r.TTLMs))
	case "set_value":
		err = lock.SetValue(ctx, r.Value)
	case "observe":
		d.running.Go(func() { d.observe(ctx, c, r) })
	case "close":
		err = c.Close()
	}
	return answer, err
}

func acquire(ctx context.Context, c *client.Client, r request) (goLock, error) {
	if r.Op == "campaign" {
		return c.Campaign(ctx, r.Locks[0], r.Value)
	}
	var options []client.Option
	add := func(wanted bool, option client.Option) {
		if wanted {
			options = append(options, option)
		}
	}
	add(len(r.Locks) > 1, client.Also(r.Locks[1:]...))
	add(r.Shared, client.Shared())
	add(r.Limit > 0, client.Limit(r.Limit))
	add(r.Permits > 0, client.Permits(r.Permits))
	add(r.Priority != 0, client.Priority(r.Priority))
	add(r.TTLMs > 0, client.TTL(ms(r.TTLMs)))
	add(r.MinHoldMs > 0, client.MinHold(ms(r.MinHoldMs)))
	add(r.MaxHoldMs > 0, client.MaxHold(ms(r.MaxHoldMs)))
	add(r.Label != "", client.Label(r.Label))
	add(r.Value != "", client.Value(r.Value))
	add(r.Owner != "", client.Owner(r.Owner))
	switch {
	case r.WaitMs == nil:
	case *r.WaitMs == 0:
		return c.TryLock(ctx, r.Locks[0], options...)
	default:
		options = append(options, client.MaxWait(ms(*r.WaitMs)))
	}
	return c.Lock(ctx, r.Locks[0], options...)
}

func (d *goDriver) signalLoss(handle string, held context.Context) {
	<-held.Done()
	if cause := context.Cause(held); errors.Is(cause, client.ErrLost) {
		d.write(reply{Event: "lost", Handle: handle, Message: cause.Error()})
	}
}

func (d *goDriver) observe(ctx context.Context, c *client.Client, r request) {
	for leader, err := range c.Observe(ctx, r.Locks[0]) {
		if err != nil {
			return
		}
		d.write(reply{Event: "leader", Handle: r.Handle, Token: leader.Token, Value: leader.Value})
	}
}
