// The real-machine tier: real systemd, journald, sudo and nix-daemon in a
// container, used by an ordinary user. Only the programs in fakebin/standins are
// not the real ones.

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

type realMachine struct {
	*sandbox // its files, as the test sees them from outside
	dir      string
}

func bootMachine(t *testing.T) *realMachine {
	need(t, os.Getuid() == 0 && exists("/etc/debian_version") && onPath("systemd-nspawn", "mmdebstrap"),
		"real machine", "root on Debian, with systemd-container and mmdebstrap")
	m := &realMachine{dir: t.TempDir() + "/machine"}
	if output, err := exec.Command("scripts/real-machine", "up", m.dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	t.Cleanup(func() { succeed(t, exec.Command("scripts/real-machine", "down", m.dir).Run()) })
	root := m.dir + "/root"
	m.sandbox = &sandbox{t: t, root: root, home: root + "/home/alice", flake: root + "/home/alice/nixos"}
	succeed(t, os.CopyFS(m.flake, os.DirFS("testdata/flake")))
	succeed(t, os.CopyFS(root+"/opt/standins", os.DirFS("fakebin/standins")))
	m.copyIn(builtBinary(), "nix-agent")
	// As on NixOS, PATH leads through links to store-like folders, where nix-env is a link to nix.
	m.as("root", `mkdir -p /opt/nix/bin /opt/rebuild/bin /boot
		cp /usr/bin/nix /opt/nix/bin/; ln -s nix /opt/nix/bin/nix-env; cp /opt/standins/nixos-rebuild /opt/rebuild/bin/
		ln -s /opt/nix/bin/nix-env /opt/rebuild/bin/nixos-rebuild /opt/standins/home-manager* /usr/local/bin/
		echo 'extra-platforms = small' >>/etc/nix/nix.conf; chown -R alice: /home/alice; systemctl restart nix-daemon`)
	m.as("alice", `git config --global user.name test; git config --global user.email test@example.invalid
		cd nixos; git init -q; git add .; git commit -qm first`)
	return m
}

func (m *realMachine) copyIn(program, name string) {
	succeed(m.t, exec.Command("install", "-m755", program, m.root+"/usr/local/bin/"+name).Run())
}

// allowAsBefore installs rules of the kind that users already have.
func (m *realMachine) allowAsBefore() {
	m.write(m.root+"/etc/sudoers.d/nix-agent", "alice ALL=(ALL:ALL) NOPASSWD: "+strings.Join([]string{
		"/opt/rebuild/bin/nixos-rebuild switch --flake /home/alice/nixos*",
		"/opt/rebuild/bin/nixos-rebuild boot --flake /home/alice/nixos*",
		"/opt/rebuild/bin/nixos-rebuild dry-activate --flake /home/alice/nixos*",
		"/opt/nix/bin/nix-env -p /nix/var/nix/profiles/system --switch-generation *",
		"/nix/var/nix/profiles/system/bin/switch-to-configuration switch",
		"/nix/var/nix/profiles/system/specialisation/*/bin/switch-to-configuration switch",
	}, ", ")+"\n")
}

func (m *realMachine) inside(user string, argv ...string) *exec.Cmd {
	return exec.Command("scripts/real-machine", append([]string{"exec", m.dir, user}, argv...)...)
}

func (m *realMachine) as(user, script string) string {
	m.t.Helper()
	output, err := m.inside(user, "sh", "-ec", script).CombinedOutput()
	if err != nil {
		m.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// serve strips the environment, as hosts do.
func (m *realMachine) serve(settings ...string) *client {
	argv := append([]string{"env", "-u", "XDG_RUNTIME_DIR", "NIX_AGENT_HEALTH_SETTLE=0"}, settings...)
	return startClient(m.t, m.inside("alice", append(argv, "setsid", "-w", "sh", "-c", "echo $$ >server.pid; exec nix-agent")...))
}

func (m *realMachine) configure(lines ...string) {
	m.write("configuration.nix", "{ pkgs, ... }: {\nnetworking.hostName = \"testhost\";\n"+strings.Join(lines, "\n")+"\n}\n")
}

func (m *realMachine) resolve(link string) string { return m.as("root", "readlink -f "+link) }
func (m *realMachine) running() string            { return m.resolve("/run/current-system") }
func (m *realMachine) profile() string            { return m.resolve("/nix/var/nix/profiles/system") }

func (m *realMachine) whollyOn(system string) {
	m.t.Helper()
	equal(m.t, "profile, running system and boot entry", []string{m.profile(), m.running(), m.resolve("/boot/default")}, []string{system, system, system})
}

// settled waits for the activation that is under way, if any.
func (m *realMachine) settled() (listed answer) {
	c := m.serve()
	defer c.close()
	eventually(m.t, "the activation ends", func() bool {
		listed = c.call("generations")
		return listed.get("last_activation.status") != "activating"
	})
	return listed
}

// step runs a part of the machine's story, from a healthy and plain system.
func (m *realMachine) step(t *testing.T, name string, story func(c *client, base string)) {
	t.Run(name, func(t *testing.T) {
		outer := m.t
		m.t = t
		defer func() { m.t = outer }()
		m.configure(service("web", "sleep infinity"))
		m.as("root", "rm -f /tmp/go-on")
		c := m.serve()
		story(c, c.call("switch").expect("status=ok").get("current_generation"))
	})
}

func service(name, script string, more ...string) string {
	return fmt.Sprintf("systemd.services.%s = %s;", name, nixString(fmt.Sprintf("ExecStart=/bin/sh -c %q\n%s", script, strings.Join(more, "\n"))))
}

const waitingActivation = `system.activationScript = "echo waiting; until [ -e /tmp/go-on ]; do sleep 0.05; done";`

func TestRealMachine(t *testing.T) {
	m := bootMachine(t)

	t.Run("before any sudo rule", func(*testing.T) {
		m.serve().call("switch").expect("status=failed", "stage=privilege", "privilege.cause=password_required")
		startClient(t, m.inside("alice", "setpriv", "--no-new-privs", "nix-agent")).call("switch").expect("privilege.cause=no_new_privileges")
		m.write(m.root+"/etc/sudoers.d/nix-agent", "Defaults !authenticate\nalice ALL=(ALL) /bin/true\n")
		m.serve().call("check", "level=dry-activate").expect("privilege.cause=not_allowed")
		m.as("root", "rm /etc/sudoers.d/nix-agent")

		m.as("alice", `cp -r nixos "it's \$(mine)"`)
		bootstrap := m.inside("alice", "nix-agent", "bootstrap-rebuild", "it's $(mine)")
		printed, _ := bootstrap.Output()
		equal(t, "exit code", bootstrap.ProcessState.ExitCode(), exitNeedsBootstrap)
		m.as("root", "git config --global safe.directory '*'\n"+decodeAnswer(t, string(printed)).expect("status=needs_bootstrap").get("tty_command"))
		m.as("root", "rm ~/.gitconfig; ln -s $(readlink -f /run/current-system) /run/booted-system")
		m.allowAsBefore()
		m.as("alice", "nix-agent bootstrap-rebuild")
	})

	m.step(t, "switch and roll back with a broken flake", func(c *client, base string) {
		m.configure(service("web", "sleep 1000d"), service("db", "sleep infinity"), `boot.kernel = "6.18";`)
		c.call("check", "level=dry-activate").expect(`units.stopped=["web.service"]`, "reboot_required=true")
		c.call("diff").expect(`files.added=["/etc/systemd/system/db.service"]`, `files.changed=["/etc/systemd/system/web.service"]`, "reboot_reason~kernel")
		m.whollyOn(base)
		next := c.call("switch").expect("status=ok", "rollback_generation="+base, `summary.units.new=["db.service"]`,
			"summary.health.newly_failed=[]", "health_note=", "reboot_required=true", "summary.packages.changed.0.new=6.18").get("current_generation")
		m.whollyOn(next)
		m.as("root", "systemctl is-active db")

		m.write("configuration.nix", "broken")
		c.call("generations", "action=rollback").expect("status=ok", "rollback_generation="+next, "reboot_required=false", `summary.units.stopped~db.service`)
		m.whollyOn(base)
		c.call("generations", "action=rollback", "generation="+next).expect("status=ok")
		c.call("generations").expect("generations.0.running=true", "generations.2.booted=true", "last_activation.action=rollback")
	})

	m.step(t, "a failed build never reaches sudo", func(c *client, base string) {
		m.configure(`environment.systemPackages = [ (pkgs.build "bad" "echo sorry; false") ];`)
		c.call("switch").expect("stage=build", "failed_derivation.log_tail=sorry", "command.0=nix-store")
		m.configure(`environment.systemPackages = [ (pkgs.build "slow" "sleep 4711") ];`)
		id := c.begin("switch")
		c.awaitProgress("building slow")
		c.cancel(id)
		eventually(m.t, "the builder is gone", func() bool { return m.as("root", "pgrep -cxf 'sleep 4711' || true") == "0" })
		m.whollyOn(base)
	})

	m.step(t, "a new failure degrades and an old one does not", func(c *client, base string) {
		broken := service("broken", "echo no database; exit 1", "Type=oneshot")
		m.configure(broken)
		c.call("switch").expect("status=degraded", "summary.health.newly_failed.0.unit=broken.service", "summary.health.newly_failed.0.log_tail~no database")
		m.configure(broken, `environment.etc.more = "x";`)
		c.call("switch").expect("status=ok", `summary.health.still_failed=["broken.service"]`)
		m.configure(service("broken", "sleep infinity"))
		c.call("switch").expect("status=ok", `summary.health.resolved=["broken.service"]`)
	})

	m.step(t, "late deaths, crash loops and user units", func(_ *client, base string) {
		m.configure(service("late", "sleep 2; exit 1"), service("looping", "sleep 1.5; exit 1", "Restart=always", "RestartSec=0"),
			`systemd.user.services.mine = "ExecStart=/bin/sh -c 'echo user trouble; sleep 1; exit 1'";`)
		m.serve("NIX_AGENT_HEALTH_SETTLE=").call("switch", "rollback_on_degraded=true").expect(
			"status=degraded", "rolled_back=true", "rollback.status=ok", "current_generation="+base,
			"summary.health.newly_failed.0.unit=late.service", "summary.health.newly_failed.1.unit=looping.service",
			"summary.health.newly_failed.2.unit=user:mine.service", "summary.health.newly_failed.2.log_tail~user trouble")
		m.whollyOn(base)
	})

	m.step(t, "an old restart is no old failure, and an old loop is", func(c *client, _ string) {
		app := service("app", "while [ ! -e /run/current-system/etc/poison ]; do sleep 0.1; done; exit 1", "Restart=on-failure", "RestartSec=0.3")
		m.configure(app, service("loop", "sleep 0.7; exit 1", "Restart=always", "RestartSec=0", "[Unit]", "StartLimitIntervalSec=0"))
		c.call("switch")
		m.as("root", "systemctl kill -s KILL app; sleep 31")
		m.configure(app, service("loop", "sleep 0.6; exit 1", "Restart=always", "RestartSec=0", "[Unit]", "StartLimitIntervalSec=0"), `environment.etc.poison = "";`)
		m.serve("NIX_AGENT_HEALTH_SETTLE=").call("switch").expect("status=degraded",
			"summary.health.newly_failed.0.unit=app.service", `summary.health.still_failed=["loop.service"]`)
	})

	m.step(t, "activation outlasts the host's own unit", func(c *client, base string) {
		m.configure(waitingActivation, `environment.etc.round = "unit";`)
		m.as("alice", "systemd-run --user --quiet --unit=host --setenv=NIX_AGENT_HEALTH_SETTLE=0 nix-agent switch")
		eventually(m.t, "it activates", func() bool {
			return strings.Contains(m.as("alice", "cat .local/state/nix-agent/activation-nixos.log || true"), "waiting")
		})
		m.as("alice", "systemctl --user stop host; touch /tmp/go-on")
		m.settled().expect("last_activation.status=ok", "last_activation.rollback_generation="+base)
	})

	m.step(t, "going back after the switch has moved nix-env", func(c *client, base string) {
		m.configure(service("broken", "exit 1", "Type=oneshot"), `system.activationScript = "cp -a /opt/nix /opt/nix2; `+
			`ln -sf /opt/nix2/bin/nix-env /usr/local/bin/; sed -i s,/opt/nix/,/opt/nix2/, /etc/sudoers.d/nix-agent";`)
		c.call("switch", "rollback_on_degraded=true").expect("rolled_back=true", "rollback.commands.0.2=/opt/nix2/bin/nix-env")
		m.whollyOn(base)
	})

	m.step(t, "an inhibitor points to boot", func(c *client, base string) {
		m.configure(`system.switchInhibitor = "broker";`)
		for range 2 {
			c.call("switch").expect("status=failed", "stage=pre_switch_check", "hint~boot=true", "running="+base, "will_boot="+base, "rollback_generation="+base)
		}
		next := c.call("switch", "boot=true").expect("status=ok", "running="+base, "reboot_required=true", "summary.health=").get("current_generation")
		equal(m.t, "running system and boot entry", []string{m.running(), m.resolve("/boot/default")}, []string{base, next})
		c.call("generations", "action=rollback", "generation="+base).expect("status=ok")
		c.call("generations", "action=rollback", "generation="+next).expect("stage=pre_switch_check", "current_generation="+base, "note~put back", "hint~boot menu")
		m.whollyOn(base)
	})

	m.step(t, "a failing activation script", func(c *client, base string) {
		m.configure(`system.activationScript = "exit 1";`)
		c.call("switch").expect("status=failed", "stage=activation_script", "running="+m.running(), "will_boot="+m.profile())
	})

	m.step(t, "a specialisation is kept", func(c *client, _ string) {
		m.configure(`specialisation.work.vpn = "1";`)
		first := c.call("switch").get("current_generation")
		m.as("root", first+"/specialisation/work/bin/switch-to-configuration switch")
		c.call("diff").expect("changed=false")
		m.configure(`specialisation.work.vpn = "2";`)
		c.call("switch").expect("status=ok", "specialisation=work", "rollback_generation="+first)
		equal(m.t, "vpn", m.as("root", "cat /run/current-system/etc/vpn"), "2")
		c.call("generations", "action=rollback", "generation="+first).expect("status=ok", "specialisation=work")
		equal(m.t, "vpn", m.as("root", "cat /run/current-system/etc/vpn"), "1")
		m.configure()
		c.call("switch").expect("status=ok", "note~specialisation work is gone")
		c.call("generations", "action=rollback", "generation="+first).expect("status=ok", "specialisation=work")
	})

	m.step(t, "a running system in no generation", func(c *client, base string) {
		m.configure(`environment.etc.tested = "only";`)
		tested := c.call("build").get("store_path")
		m.as("root", "ln -sfn "+tested+" /run/current-system")
		c.call("generations").expect("running=" + tested)
		m.configure()
		c.call("switch", "rollback_on_degraded=true").expect("status=not_applicable")
		equal(m.t, "profile", m.profile(), base)
		c.call("switch").expect("status=ok", "rollback_generation="+base, "note~in no generation")
	})

	m.step(t, "the user writes the lock file", func(c *client, _ string) {
		m.as("alice", `mkdir input; echo '{ outputs = _: { }; }' >input/flake.nix`)
		m.replace("flake.nix", "  outputs", "  inputs.other.url = \"path:/home/alice/input\";\n  outputs")
		for _, call := range [][]string{{"check", "level=dry-activate"}, {"switch"}} {
			m.as("alice", "cd nixos; rm -f flake.lock")
			c.call(call[0], call[1:]...).expect("status=ok", "lock_updated=true", "warnings=")
			equal(m.t, "files of root's", m.as("root", "find /home/alice/nixos -user root"), "")
		}
	})

	for i, interrupt := range []string{"cancellation", "the timeout", "the host closing", "SIGKILL"} {
		m.step(t, "activation outlasts "+interrupt, func(other *client, base string) {
			m.configure(waitingActivation, fmt.Sprintf(`environment.etc.round = "%d";`, i))
			next := other.call("build").get("store_path")
			c := m.serve(map[bool]string{true: "NIX_AGENT_COMMAND_TIMEOUT=4", false: "A=1"}[interrupt == "the timeout"])
			id := c.begin("switch")
			c.awaitProgress("waiting")
			switch interrupt {
			case "cancellation":
				c.cancel(id)
			case "the timeout":
				c.await(id).expect("status=activating", "rollback_generation="+base)
			case "the host closing":
				c.close()
			default:
				m.as("alice", "kill -KILL -$(cat server.pid)")
			}
			other.call("generations").expect("last_activation.status=activating", "last_activation.rollback_generation="+base)
			m.configure()
			other.call("switch").expect("status=busy")
			other.call("generations", "action=rollback").expect("status=busy")
			other.call("check", "level=dry-activate").expect("status=busy")
			m.as("root", "touch /tmp/go-on")
			m.settled().expect("last_activation.status=ok", "last_activation.current_generation="+next)
			m.whollyOn(next)
		})
	}

	m.step(t, "killed at random moments", func(c *client, _ string) {
		m.configure(service("web", "sleep 100d"))
		started := time.Now()
		old := c.call("switch").get("current_generation")
		length, random, ends := time.Since(started), rand.New(rand.NewPCG(20, 27)), map[bool]int{}
		for round := range 20 {
			m.configure(service("web", fmt.Sprintf("sleep %dd", round+1)))
			victim := m.serve()
			victim.begin("switch")
			// Most of a switch comes after the point of no return, so early moments get more weight.
			time.Sleep(time.Duration(random.Float64() * random.Float64() * float64(length)))
			m.as("alice", "kill -KILL -$(cat server.pid)")
			victim.close()
			listed, now := m.settled(), m.running()
			m.whollyOn(now)
			listed.expect("generations.0.running=true", "generations.0.path="+now, "last_activation.current_generation="+now)
			if ends[now == old]++; now != old {
				listed.expect("last_activation.status=ok", "last_activation.rollback_generation="+old)
			}
			old = now
		}
		m.t.Logf("ended on the old system %d times, and on the new %d times", ends[true], ends[false])
	})

	m.step(t, "Home Manager", func(c *client, _ string) {
		home := []string{"mode=home-manager", "flake_uri=~/nixos"}
		first := c.call("switch", home...).expect("status=ok", "command.0=home-manager").get("current_generation")
		m.add("home.nix", `home.file.".notes" = "managed"; systemd.user.services.sync = "ExecStart=/bin/false";`)
		m.as("alice", "echo mine >.notes")
		c.call("switch", home...).expect("stage=file_collision", `colliding_files=["/home/alice/.notes"]`, "running="+first)
		equal(m.t, "the user's file", m.as("alice", "cat .notes; rm .notes"), "mine")
		m.serve("NIX_AGENT_HEALTH_SETTLE=0.5").call("switch", home...).expect("status=degraded", "summary.health.newly_failed.0.unit=user:sync.service", "rollback_generation="+first)
		c.call("generations", "action=rollback", "generation="+first).expect("status=ok", "current_generation="+first, "running=")
		c.call("generations", "mode=home-manager").expect("generations.1.current=true", "generations.1.running=true", "generations.2=")

		m.write("home.nix", `_: { specialisation.dark.".theme" = "1"; }`)
		themed := c.call("switch", home...).get("current_generation")
		m.as("alice", themed+"/specialisation/dark/activate --driver-version 1")
		m.write("home.nix", `_: { specialisation.dark.".theme" = "2"; }`)
		c.call("switch", home...).expect("status=ok", "specialisation=dark")
		c.call("generations", "action=rollback", "generation="+themed).expect("status=ok", "specialisation=dark")
		equal(m.t, "theme", m.as("alice", "cat .theme"), "1")
	})
}
