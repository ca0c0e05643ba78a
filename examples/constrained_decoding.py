"""Make any Hugging Face language model write well-typed programs.

python examples/constrained_decoding.py [MODEL] [QUESTIONS] [COUNT]

Prints each constrained program, then how many outputs type-check with and without the constraint.
"""

import sys
from itertools import islice

from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from nmndsl.data.questions import read_questions
from nmndsl.generator.constraint import ProgramLogitsProcessor
from nmndsl.lang.checker import parse
from nmndsl.lang.diagnostics import ProgramError

BUDGET = 48
PROMPT = """Question: What is the cat on?
Program: [select(cat), relateObj(on), queryName()]
Question: Is there a red bus?
Program: [select(bus), filterAttr(red), exist(), answerLogic()]
Question: What color is the hat?
Program: [select(hat), queryAttr(color)]
Question: {}
Program:"""


def write_programs(model, tokenizer, questions, processors):
    for first in range(0, len(questions), 16):
        prompts = [PROMPT.format(question) for question in questions[first : first + 16]]
        inputs = tokenizer(prompts, return_tensors="pt", padding=True)
        output = model.generate(
            **inputs, max_new_tokens=BUDGET, logits_processor=processors, do_sample=False
        )
        start = 0 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        for text in tokenizer.batch_decode(output[:, start:], skip_special_tokens=True):
            # A free model goes on to invent the next question; only its first line counts.
            yield text.strip().partition("\n")[0]


def is_well_typed(text):
    try:
        parse(text)
    except ProgramError:
        return False
    return True


def main(name="HuggingFaceTB/SmolLM2-135M-Instruct", path=None, count="100"):
    questions = ["What is the laptop on?", "Is there a cup?", "Is the chair blue or green?"]
    if path:
        questions = [question.text for question in islice(read_questions(path), int(count))]
    is_seq2seq = AutoConfig.from_pretrained(name).is_encoder_decoder
    kind = AutoModelForSeq2SeqLM if is_seq2seq else AutoModelForCausalLM
    model = kind.from_pretrained(name, dtype="float32", use_safetensors=True)
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="right" if is_seq2seq else "left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    constraint = ProgramLogitsProcessor(tokenizer, max_new_tokens=BUDGET)
    constrained = list(write_programs(model, tokenizer, questions, [constraint]))
    for question, program in zip(questions, constrained, strict=True):
        print(question, program)
    free = list(write_programs(model, tokenizer, questions, []))
    for label, programs in (("constrained", constrained), ("unconstrained", free)):
        print(f"{label}: {sum(map(is_well_typed, programs))} of {len(programs)} type-check")


if __name__ == "__main__":
    main(*sys.argv[1:])
