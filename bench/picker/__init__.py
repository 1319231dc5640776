"""What the endpoint picker costs beside llm-d's, behind the same Envoy.

Each picker runs in its default configuration, without TLS, on a core of its own where there are
two. Envoy, the load and 8 simulated backends share the other cores. Every round starts them all
afresh for each workload, and the pickers take turns to go first. Bodies stream in full duplex.

  4kb, 200kb  16 connections send chats back to back, and backends answer at once.
  streams     200 streams get a token every 10 ms. If Envoy falls behind, it joins tokens into one
              message, for either picker. CPU is per token all the same.
  idle        100 endpoints serve a metrics page and get no request. The picker may use every core.
  pick        One pick among 1,000 endpoints, by drover-micro.

CPU is the picker's own time from the scheduler's clocks, after a warm-up and less what it uses when
idle. So that there is little to take off, llm-d scrapes once a second under load, and at its
default rate only in the idle workload. Memory is the resident set after the load. A wrong response
voids the run.

The idle page is upstream/vllm-metrics.txt in DROVER_SHARED_DIR, captured from vLLM, or without that
file drover-sim's shorter one. DROVER_BENCH_LLMD_EPP names llm-d's picker, which is otherwise
skipped. It listens on every interface, so the suite then moves into a network namespace.

Example: ./dev bench picker --peers drover --quick
"""
