"""serve.py NAME PACKAGE: tokens a second in the predictor, and in transformers.

The package has been exported to deployed/model, beside it.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import torch
from timing import fastest
from transformers import AutoModelForCausalLM

PROMPT, COUNT = [464, 6193, 1909, 318, 845, 4621, 11, 290], 48

model: Any = AutoModelForCausalLM.from_pretrained(sys.argv[1])
package = Path(sys.argv[2])
os.chdir(package.parent)
readme: dict[str, Any] = {}
text = (package / "README.md").read_text("utf-8").partition("## Deploy")[2]
exec(text.split("```python")[1].partition("```")[0], readme)


def ours() -> Any:
    return readme["generate"](PROMPT, COUNT)


def theirs() -> Any:
    options = {"max_new_tokens": COUNT, "do_sample": False, "eos_token_id": None}
    return model.generate(torch.tensor([PROMPT]), **options)[0].tolist()


assert ours() == theirs()
print(json.dumps([COUNT / seconds for seconds in fastest(ours, theirs)]))
