package ops

import (
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const fiveNodes = "COMPOSE_FILE=docker-compose.yml:docker-compose.five.yml"

// composeProgram returns the command of Compose v2 or, without that, of v1.
func composeProgram(t *testing.T) []string {
	if exec.Command("docker", "compose", "version").Run() == nil {
		return []string{"docker", "compose"}
	}
	return []string{testcluster.Require(t, "docker-compose", "apt-get install docker-compose")}
}

type composeService struct {
	Command     []string
	Environment map[string]string
}

// parseCompose has Compose check and merge the files. That needs no engine.
func parseCompose(t *testing.T, env ...string) map[string]composeService {
	program := composeProgram(t)
	var config struct{ Services map[string]composeService }
	check(t, yaml.Unmarshal([]byte(shell{t, checkout, env}.run(program[0], append(program[1:], "config")...)), &config))
	return config.Services
}

func TestComposeFileForRedisAddsToEachNode(t *testing.T) {
	t.Parallel()
	services := parseCompose(t, "COMPOSE_FILE=docker-compose.yml:docker-compose.redis.yml")
	for i, name := range []string{"n1", "n2", "n3"} {
		if env := services[name].Environment; env["PICKET_NAME"] != name || env["PICKET_REDIS_LISTEN"] == "" || env["PICKET_REDIS_ADVERTISE"] != fmt.Sprint("127.0.0.1:", 6379+i) {
			t.Errorf("%s has the variables %v", name, env)
		}
	}
}

// Each service runs as a process, with the Dockerfile's command and the Compose
// files' variables. Only what a container provides is replaced: the port, the
// volume, and the DNS names of the other services.
func TestComposeFilesFormACluster(t *testing.T) {
	t.Parallel()
	three, five := parseCompose(t), parseCompose(t, fiveNodes)
	if len(three) != 3 || len(five) != 5 {
		t.Fatalf("the files have %d and %d services, want 3 and 5", len(three), len(five))
	}
	var defaultCommand []string
	check(t, yaml.Unmarshal([]byte(regexp.MustCompile(`(?m)^CMD (.*)$`).FindStringSubmatch(readFile(checkout, "Dockerfile"))[1]), &defaultCommand))

	ports, callers := map[string]int{}, map[string]*testcluster.Caller{}
	var dial []string
	for name := range five {
		ports[name] = testcluster.Ports(t, 1)
		callers[name] = testcluster.NewCaller(t, fmt.Sprint("127.0.0.1:", ports[name]), nil)
		dial = append(dial, fmt.Sprintf("--dial=%s=127.0.0.1:%d", name, ports[name]))
	}
	start := func(name string, service composeService) {
		host, port, err := net.SplitHostPort(service.Environment["PICKET_LISTEN"])
		check(t, err)
		if self := fmt.Sprintf("%s=%s:%s", name, name, port); !slices.Contains(strings.Split(service.Environment["PICKET_PEERS"], ","), self) {
			t.Fatalf("the peers of service %s lack %s, where it listens", name, self)
		}
		var env []string
		for variable, value := range service.Environment {
			env = append(env, variable+"="+value)
		}
		env = append(env, fmt.Sprintf("PICKET_LISTEN=%s:%d", host, ports[name]), "PICKET_DATA_DIR="+t.TempDir())
		if service.Command == nil {
			service.Command = defaultCommand
		}
		testcluster.Spawn(t, name, shell{t: t, env: env}.command(testcluster.Binary(t), slices.Concat(service.Command, dial)...))
	}

	for name, service := range three {
		start(name, service)
	}
	waitVoters(t, callers["n1"], 3)
	grant := must(callers["n1"].Acquire(t.Context(), longClaim("held")))
	for name, service := range five {
		if _, running := three[name]; !running {
			start(name, service)
		}
	}
	waitVoters(t, callers["n5"], 5)
	_, err := callers["n5"].Acquire(t.Context(), longClaim("held"))
	wantCode(t, "a rival on a node that joined", err, api.CodeBusy)
	_, err = callers["n4"].Validate(t.Context(), "held", grant.Token)
	check(t, err)
}
