"""Language models in the Hugging Face hub's form: config.json and safetensors."""
