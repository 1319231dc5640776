"""Starts the one-machine cluster, serves a model from two llama.cpp pods, and tries it."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import openai
import yaml

from tools.models.convert import ConversionError, convert

ROOT = Path(__file__).resolve().parents[1]
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is the capital of France?"
ROLLOUT_SECONDS = 600


def say(text: str) -> None:
    print(f"==> {text}", file=sys.stderr, flush=True)


def run(*argv: str | Path, stdin: str | None = None) -> str:
    done = subprocess.run(argv, input=stdin, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise SystemExit(done.returncode)
    return done.stdout


def model_file(given: Path | None) -> Path:
    if given is None:
        converted = ROOT / ".dev/models" / f"{Path(DEFAULT_MODEL).name}.gguf"
        if not converted.exists():
            say(f"Downloading and converting {DEFAULT_MODEL} (270 MB, once)")
            converted.parent.mkdir(parents=True, exist_ok=True)
            convert(DEFAULT_MODEL, converted)
        return converted
    with given.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise SystemExit(f"{given} is not a GGUF file")
    return given.absolute()


def manifests(model: Path, name: str) -> list[Any]:
    deployment, pool = yaml.safe_load_all((ROOT / "examples/llama-cpp.yaml").read_text())
    pod = deployment["spec"]["template"]["spec"]
    pod["volumes"][0]["hostPath"]["path"] = str(model.parent.resolve())
    # A file that is replaced under the same name must restart the pods too.
    changed = {"drover.dev/model-modified": str(model.stat().st_mtime_ns)}
    deployment["spec"]["template"]["metadata"]["annotations"] = changed
    values = {
        "MODEL_FILE": model.name.replace("$", "$$"),
        "MODEL_NAME": name,
        "THREADS": str(min(max(len(os.sched_getaffinity(0)) // 4, 1), 16)),
    }
    for variable in pod["containers"][0]["env"]:
        if variable["name"] in values:
            variable["value"] = values[variable["name"]]
    return [deployment, pool]


def wait_for_pods(kubectl: list[str], model: Path) -> None:
    """Unlike `kubectl rollout status`, this gives up as soon as an engine fails, and shows why."""
    deadline = time.monotonic() + ROLLOUT_SECONDS
    while time.monotonic() < deadline:
        listed = run(*kubectl, "get", "deployment/chat", "-o", "json")
        deployment = json.loads(listed)
        status = deployment["status"]
        counts = {status.get(key) for key in ("replicas", "updatedReplicas", "readyReplicas")}
        seen = status.get("observedGeneration") == deployment["metadata"]["generation"]
        if seen and counts == {deployment["spec"]["replicas"]}:
            return
        wanted = deployment["spec"]["template"]["metadata"]["annotations"].items()
        for pod in json.loads(run(*kubectl, "get", "pods", "-l", "app=chat", "-o", "json"))[
            "items"
        ]:
            is_current = wanted <= pod["metadata"].get("annotations", {}).items()
            if is_current and (words := last_words_if_crashing(pod)):
                raise SystemExit(f"llama.cpp cannot serve {model}. Its last lines were:\n{words}")
        time.sleep(0.2)
    raise SystemExit(
        f"The pods are not ready after {ROLLOUT_SECONDS} s: see {shlex.join(kubectl)} describe pods"
    )


def last_words_if_crashing(pod: Any) -> str | None:
    for container in pod["status"].get("containerStatuses", []):
        if container["state"].get("waiting", {}).get("reason") == "CrashLoopBackOff":
            return str(container["lastState"].get("terminated", {}).get("message", "(none)"))
    return None


def ask(url: str, name: str) -> None:
    key = os.environ.get("DROVER_API_KEY", "unused")
    # The gateway is on this machine, whatever proxy the user has for the rest.
    direct = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(base_url=url, api_key=key, http_client=direct) as client:
        deadline = time.monotonic() + 30
        while (
            name not in [model.id for model in client.models.list()] and time.monotonic() < deadline
        ):
            time.sleep(0.1)
        print(f"\n> {QUESTION}")
        for chunk in client.chat.completions.create(
            model=name,
            messages=[{"role": "user", "content": QUESTION}],
            temperature=0,
            max_tokens=64,
            stream=True,
        ):
            print((chunk.choices and chunk.choices[0].delta.content) or "", end="", flush=True)
    print()


def print_next_steps(url: str, name: str, kubeconfig: str, stop: str) -> None:
    body = {
        "model": name,
        "messages": [{"role": "user", "content": "Tell me a joke."}],
        "max_tokens": 64,
    }
    print(f"""
OpenAI URL  {url}
Model       {name}
Kubeconfig  {kubeconfig}

Try next:
  curl {url}/chat/completions -H 'Content-Type: application/json' -d {shlex.quote(json.dumps(body))}
  export KUBECONFIG={shlex.quote(kubeconfig)}
  ./dev exec kubectl scale deployment chat --replicas 3
  {stop}""")


def serve(given: Path | None, folder: Path | None, listen: str | None) -> None:
    model = model_file(given)
    name = re.sub(r"[^\w.-]+", "-", model.stem, flags=re.ASCII).strip("-") or "chat"
    drover = Path(os.environ["DROVER_BUILD_DIR"]) / "drover"
    say("Starting the cluster")
    flags = ["--listen", listen] if listen else []
    cluster = json.loads(
        run(drover, "up", "--dir", folder or ROOT / ".dev/cluster", "-o", "json", *flags)
    )
    kubectl = ["kubectl", f"--kubeconfig={cluster['kubeconfig']}", "--namespace=default"]
    say(f"Starting two llama.cpp pods with {model.name}")
    run(*kubectl, "apply", "-f", "-", stdin=yaml.safe_dump_all(manifests(model, name)))
    wait_for_pods(kubectl, model)
    url = f"{cluster['gateway']}/v1"
    ask(url, name)
    stop = shlex.join([str(drover), "down", "--dir", cluster["dir"]]) if folder else "./dev down"
    print_next_steps(url, name, cluster["kubeconfig"], stop)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev up", description=__doc__)
    parser.add_argument(
        "model", nargs="?", type=Path, metavar="FILE.gguf", help=f"default: {DEFAULT_MODEL}"
    )
    parser.add_argument("--listen", metavar="HOST:PORT", help="the gateway's address")
    parser.add_argument("--dir", type=Path, help="the cluster's folder (default: .dev/cluster)")
    args = parser.parse_args()
    try:
        serve(args.model, args.dir, args.listen)
    except ConversionError as error:
        raise SystemExit(f"{error}\nWith a model of your own, run: ./dev up FILE.gguf") from None
    except openai.AuthenticationError:
        raise SystemExit("The cluster is up, and asks for an API key: set DROVER_API_KEY") from None
    except (OSError, openai.APIError) as error:
        raise SystemExit(str(error)) from None
    except KeyboardInterrupt:
        raise SystemExit(
            "\nInterrupted. Run ./dev up again to go on, or ./dev down to stop."
        ) from None


if __name__ == "__main__":
    main()
