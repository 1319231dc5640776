"""How well the picker's default policy chooses, beside llm-d's, on simulated engines.

`drover replay` plays the start of a Mooncake trace through Envoy and one picker to 8 drover-sim
engines, all started afresh for each run. A load is the prompt tokens offered each second, as a
share of what the engines could compute with no cache. Hits are the engines' own counts, and are
compared with one LRU cache as large as all of theirs.

  drover, llm-d  One picker in its default configuration.
  drover-x3      Three of ours that share nothing, taken in turn.

An engine has the proportions of an 8B model on an H100: 16,000 prompt tokens a second, a cache of
524,288 tokens, and 15 ms for each later token plus 0.25 ms for each other sequence. Two things
make the run affordable. Time is compressed, by default 4 times, and the report is in compressed
time. And one streamed token stands for 16, so that answers last as long but cost little CPU.

The pickers' own clocks are not compressed, so llm-d's 50 ms between scrapes count as 200 ms, which
is a quarter of the mean prompt's prefill. `--compression 1` removes that handicap.

The trace is traces/mooncake-conversation.jsonl in DROVER_SHARED_DIR unless --trace names another.
DROVER_BENCH_LLMD_EPP names llm-d's picker, which is otherwise skipped. It listens on every
interface, so the suite then moves into a network namespace. A failed request voids the run.

Example: ./dev bench routing --loads 95 --peers drover,llm-d --requests 1000
"""
