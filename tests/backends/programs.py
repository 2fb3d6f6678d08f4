"""What the tests that run llama.cpp's real programs share."""

import shutil

import pytest

from streamkit import Answer
from streamkit import operators as op


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on the PATH")


def generation(model, **fan_out_options):
    parse = op.parse_reasoning() | op.tool_call_jail() | op.stop_at() | op.check_output()
    choice = op.generate(model) | parse | op.fix_finish_reason()
    return op.preprocess(model) | op.guided_decoding() | op.fan_out(choice, **fan_out_options)


async def ask(model, request):
    return Answer.of(await generation(model).collect(request))
