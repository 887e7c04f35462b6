# Projects llama-8b.yaml from one GPU of 80 GB. It proves and verifies one request, and then replays the
# times of its forks on more GPUs.
#   tessera run llama-8b-projection.yaml && tessera report results/8b -o 8b.html
steps:
  - bench: {name: prove-llama-8b, runs: 1, output: results/8b/timed.h5}
  - bench: {name: prove-llama-8b, project: 2, times: results/8b/timed.h5, output: results/8b/one-on-2.h5}
  - bench: {name: prove-llama-8b, project: 4, times: results/8b/timed.h5, output: results/8b/one-on-4.h5}
  - bench: {name: prove-llama-8b, project: 8, times: results/8b/timed.h5, output: results/8b/one-on-8.h5}
  - bench: {name: prove-llama-8b, prompts: 1, project: 1, times: results/8b/timed.h5, output: results/8b/1-on-1.h5}
  - bench: {name: prove-llama-8b, prompts: 4, project: 4, times: results/8b/timed.h5, output: results/8b/4-on-4.h5}
  - bench: {name: prove-llama-8b, prompts: 16, project: 16, times: results/8b/timed.h5, output: results/8b/16-on-16.h5}
  - bench: {name: prove-llama-8b, prompts: 64, project: 64, times: results/8b/timed.h5, output: results/8b/64-on-64.h5}
