# Projects llama-70b.yaml from one GPU of 80 GB. It proves and verifies 20 of the 80 layers and the head,
# which is what one of four GPUs holds, and then replays the times of those forks.
#   tessera run llama-70b-projection.yaml && tessera report results/70b -o 70b.html
steps:
  - bench: {name: prove-llama-70b-quarter, runs: 1, output: results/70b/timed.h5}
  - bench: {name: prove-llama-70b, prompts: 1, project: 4, times: results/70b/timed.h5, output: results/70b/1-on-4.h5}
  - bench: {name: prove-llama-70b, prompts: 2, project: 8, times: results/70b/timed.h5, output: results/70b/2-on-8.h5}
  - bench: {name: prove-llama-70b, prompts: 32, project: 64, times: results/70b/timed.h5, output: results/70b/32-on-64.h5}
