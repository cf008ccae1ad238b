"""generate.py NAME FOLDER: tokens a second in the package, and in transformers."""

import importlib
import json
import sys

import paddle
import transformers
from timing import fastest

TEXT, NEW = "The history of the city begins with a bridge over the river, where", 64

sys.path.insert(0, sys.argv[2])
package = importlib.import_module("converted").load()
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
ids = tokenizer(TEXT, return_tensors="pt").input_ids
options = {"min_new_tokens": NEW, "max_new_tokens": NEW, "do_sample": False}
seconds = fastest(
    lambda: package.generate(paddle.to_tensor(ids.numpy()), **options),
    lambda: model.generate(ids, **options),
)
print(json.dumps([NEW / each for each in seconds]))
