"""What the gateway costs beside nginx, HAProxy and vllm-router.

Each proxy has one worker, on a core of its own where there are two. The load and 8 simulated
backends share the other cores. Every round starts each proxy afresh for each workload, in an order
that rotates, and the report gives the median and the range over the rounds.

Requests are chats: half a shared system prompt and half new prose, with newlines, quotes and a
little non-ASCII text. Every response is checked, and a wrong one voids the run.

  4kb, 200kb    16 connections send requests back to back, and backends answer at once.
  streams       200 streams get a token every 10 ms. Latency is the time between tokens, and CPU
                per chunk includes each stream's share of its request.
  open-streams  10,000 streams, or as many as the open-file limit allows, wait after their first
                token. Memory per stream is the growth since idle; the kernel's is not counted.

CPU is the process tree's own time from the scheduler's clocks, after a warm-up and less what it
uses when idle. Memory is the tree's resident set. A KB is 1,000 bytes.

nginx runs twice, with request bodies buffered in memory and streamed. Each target is judged
against the cheaper of the two, as the median of the ratios within a round.

The backends answer 404 to /tokenize. vllm-router asks every backend to tokenize every request,
and reading the answers would multiply its CPU, so this is its cheaper case.

Peers are found on PATH or named by DROVER_BENCH_NGINX, DROVER_BENCH_HAPROXY and
DROVER_BENCH_VLLM_ROUTER. One that is missing is reported as skipped.

Example: ./dev bench --workloads 4kb,streams --peers drover,nginx --rounds 3 --seconds 2
"""
