"""The real lm-evaluation-harness, which ./dev installs. Importing this puts it on PATH."""

import json
import os
from pathlib import Path

from harness.programs import ROOT

LM_EVAL = ROOT / ".dev/lm-eval/bin/lm_eval"
if str(LM_EVAL.parent) not in os.environ["PATH"].split(os.pathsep):
    os.environ["PATH"] = f"{LM_EVAL.parent}{os.pathsep}{os.environ['PATH']}"

GENERATION = {
    "output_type": "generate_until",
    "generation_kwargs": {"until": ["\n"], "do_sample": False, "max_gen_toks": 4},
    "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
}
MULTIPLE_CHOICE = {
    "output_type": "multiple_choice",
    "doc_to_choice": "choices",
    "doc_to_target": "a",
    "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
}


def write_task(folder, name, rows, kind=GENERATION):
    """A task for `--include_path FOLDER`. A row has a prompt "q" and an expected answer "a"; for
    MULTIPLE_CHOICE, "a" is a position in its "choices"."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    data = folder / f"{name}.jsonl"
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    task = {
        "task": name,
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(data)}},
        "test_split": "test",
        "doc_to_text": "{{q}}",
        "doc_to_target": "{{a}}",
    }
    (folder / f"{name}.yaml").write_text(json.dumps(task | kind))
