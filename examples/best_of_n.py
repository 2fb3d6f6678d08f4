"""Sample four answers from one evaluation of the prompt, and keep the one the model is surest of."""

import asyncio

from streamkit import Request, Sampling, open_model
from streamkit import operators as op
from streamkit.pipelines import prebuilt


async def main():
    question = "What is the capital of France?"
    request = Request.user(question, n=4, logprobs=0, max_tokens=16, sampling=Sampling(seed=1))
    async with open_model("HuggingFaceTB/SmolLM2-135M-Instruct") as model:
        answer = await (prebuilt(model) | op.best_of() | op.fold()).result(request)
    print(f"{answer.text} ({answer.usage.completion_tokens} tokens sampled)")


if __name__ == "__main__":
    asyncio.run(main())
