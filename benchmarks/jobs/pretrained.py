"""pretrained.py NAME: only load a transformers model."""

import sys

import transformers

model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])
for weight in model.parameters():  # they are mapped, and take no memory until read
    weight.detach().sum()
