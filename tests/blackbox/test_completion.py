"""`drover completion`, by typing into real shells."""

import os
import shutil
import socket

import pytest
from harness.models import playground
from harness.models_team import Team
from harness.programs import BUILD_DIR
from harness.views import Terminal, drover
from harness.waiting import eventually

SHELLS = {
    "bash": (["--norc", "-i"], "source <(drover completion bash)"),
    "zsh": (["-f", "-i"], "autoload compinit; compinit -u -D; source <(drover completion zsh)"),
    "fish": (["--no-config", "-i"], "drover completion fish | source"),
}


@pytest.fixture(scope="module")
def team(bare_cluster):
    with Team(bare_cluster) as made:
        for name, served in (("chat", "Org/Qwen:Q8"), ("trap", "x$(touch${IFS}sprung)")):
            made.create(playground(name, "qwen", annotations={"drover.dev/served-name": served}))
        yield made


def offered(*words, **options):
    kind, *lines = drover("__complete", "--", *words, **options).stdout.splitlines()
    return [line.partition("\t")[0] for line in lines] if kind == "words" else kind


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(shell, team, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not on PATH")
    flags, loading = SHELLS[shell]
    (tmp_path / "machines.json").touch()
    (tmp_path / "config").symlink_to(team.cluster.kubeconfig)
    explain = f"explain --kubeconfig ~/config -n {team.name}"
    cases = {
        "stat": "status",
        "status --wat": "status --watch",
        "status -o j": "status -o json",
        "status --output=j": "status --output=json",
        "run --components gateway,adap": "run --components gateway,adapters",
        "plan --catalog mach": "plan --catalog machines.json",
        "plan --catalog=mach": "plan --catalog=machines.json",
        f"{explain} ch": f"{explain} chat",
        f"{explain} Org/Qwen:": f"{explain} Org/Qwen:Q8",
        f"{explain} {team.name}::ch": f"{explain} {team.name}::chat",
        f"{explain} x": f"{explain} x",
    }
    env = {"PATH": f"{BUILD_DIR}:{os.environ['PATH']}", "HOME": str(tmp_path), "TERM": "dumb"}
    lines = tmp_path / "lines"
    with Terminal(shell, *flags, env=env, cwd=tmp_path, columns=300) as terminal:
        terminal.type(f"{loading}; touch lines\n")
        eventually(lines.exists)
        for count, typed in enumerate(cases, 1):
            # The line is completed as a command, and then given to echo in its place.
            terminal.type(f"drover {typed}\t\x01echo \x05 >>lines\n")
            eventually(lambda count=count: len(lines.read_text().splitlines()) == count)
    expected = [f"drover {line}".replace("~", str(tmp_path)) for line in cases.values()]
    assert lines.read_text().splitlines() == expected
    assert not (tmp_path / "sprung").exists()


def test_it_follows_the_command_tree(team):
    assert {"run", "explain", "completion"} <= {*offered("")}
    assert not {"node-agent", "__complete"} & {*offered("")}
    assert offered("completion", "") == ["bash", "zsh", "fish"]
    assert offered("status", "--rows", "") == []
    assert offered("llama", "--", "--mod") == "files"
    where = ("--dir", team.cluster.dir)
    assert team.name in offered("status", *where, "-n", "")
    assert offered("explain", *where, f"--namespace={team.name}", "playground/c") == [
        "playground/chat"
    ]
    assert "--output" in offered("explain", *where, "chat", "")


def test_a_silent_cluster_offers_nothing(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = f"http://127.0.0.1:{silent.getsockname()[1]}"
        (tmp_path / "config").write_text(
            f"clusters: [{{name: c, cluster: {{server: '{server}'}}}}]\n"
            "contexts: [{name: c, context: {cluster: c}}]\ncurrent-context: c\n"
        )
        assert offered("explain", "--kubeconfig", tmp_path / "config", "") == []
