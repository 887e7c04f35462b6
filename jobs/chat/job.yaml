# Takes SmolLM2-135M-Instruct from the hub to a verified transcript of eight chats.
# docs/chat.md goes through it. The segments suit a CPU with 8 GB of free memory; on a GPU,
# leave their size out for a shorter proof.
steps:
  - import:
      model: HuggingFaceTB/SmolLM2-135M-Instruct
      calibrate: calibration.jsonl
      max-tokens: 512
      output: results/chat.h5
  - commit: {model: results/chat.h5, segment-cells: 16777216}
  - answer: {model: results/chat.h5, requests: asked.jsonl, output: results/served.jsonl}
  - prove:
      model: results/chat.h5
      requests: results/served.jsonl
      segment-cells: 16777216
      output: results/proof.h5
  - verify:
      proof: results/proof.h5
      model: results/chat.pub.h5
      requests: results/served.jsonl
      show: true
