"""Starts the one-machine cluster, serves a model from two llama.cpp pods, and tries it."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import openai

from tools.models.convert import ConversionError, convert

ROOT = Path(__file__).resolve().parents[1]
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is the capital of France?"
NAME = "chat"


def say(text: str) -> None:
    print(f"==> {text}", file=sys.stderr, flush=True)


def run(*argv: str | Path) -> str:
    done = subprocess.run(argv, stdout=subprocess.PIPE, text=True)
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


def start_cluster(drover: Path, folder: Path, listen: str | None) -> Any:
    up = [str(drover), "up", "--dir", str(folder), "-o", "json"]
    up += ["--listen", listen] if listen else []
    cluster = json.loads(run(*up))
    if not kubectl(cluster, "get", "crd/playgrounds.inference.llmaz.io", "--ignore-not-found"):
        say("Restarting it, since an older Drover runs it")
        run(drover, "down", "--dir", folder)
        cluster = json.loads(run(*up))
    return cluster


def kubectl(cluster: Any, *args: str) -> str:
    return run("kubectl", f"--kubeconfig={cluster['kubeconfig']}", "--namespace=default", *args)


def remove_plain_deployment(cluster: Any) -> None:
    """An older quick start made a Deployment and a pool, whose names the Playground now needs."""
    found = kubectl(cluster, "get", f"deployment/{NAME}", "--ignore-not-found", "-o", "json")
    template = json.loads(found)["spec"]["template"] if found else {}
    if "drover.dev/model-modified" in template.get("metadata", {}).get("annotations", {}):
        say(f"Replacing the Deployment {NAME} by a Playground")
        pool = f"inferencepools.inference.networking.k8s.io/{NAME}"
        kubectl(cluster, "delete", "--ignore-not-found", pool, f"deployment/{NAME}")


def ask(url: str, name: str) -> None:
    key = os.environ.get("DROVER_API_KEY", "unused")
    # The gateway is on this machine, whatever proxy the user has for the rest.
    direct = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(base_url=url, api_key=key, http_client=direct) as client:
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


def print_next_steps(url: str, name: str, cluster: Any, stop: str) -> None:
    kubeconfig = cluster["kubeconfig"]
    body = {
        "model": name,
        "messages": [{"role": "user", "content": "Tell me a joke."}],
        "max_tokens": 64,
    }
    print(f"""
OpenAI URL  {url}
Model       {name}
Console     {cluster["console"] or "none runs; stop the cluster and start it again"}
Kubeconfig  {kubeconfig}

Try next:
  curl {url}/chat/completions -H 'Content-Type: application/json' -d {shlex.quote(json.dumps(body))}
  export KUBECONFIG={shlex.quote(kubeconfig)}
  ./dev exec kubectl scale playground {NAME} --replicas 3
  {stop}""")


def serve(given: Path | None, folder: Path | None, listen: str | None) -> None:
    model = model_file(given)
    name = re.sub(r"[^\w.-]+", "-", model.stem, flags=re.ASCII).strip("-") or "chat"
    drover = Path(os.environ["DROVER_BUILD_DIR"]) / "drover"
    say("Starting the cluster")
    cluster = start_cluster(drover, folder or ROOT / ".dev/cluster", listen)
    remove_plain_deployment(cluster)
    flags = ["--name", NAME, "--served-name", name, "--replicas", "2", "--replace"]
    say(shlex.join(["drover", "serve", model.name, *flags]))
    url = json.loads(run(drover, "serve", model, *flags, "--dir", cluster["dir"], "-o", "json"))[
        "url"
    ]
    ask(url, name)
    stop = shlex.join([str(drover), "down", "--dir", cluster["dir"]]) if folder else "./dev down"
    print_next_steps(url, name, cluster, stop)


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
