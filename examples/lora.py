"""Four devices fine-tune a Hugging Face encoder with LoRA. Only the adapters and the head go over the air.

It needs `pip install transformers peft`, and downloads a model of 90 MB.
"""

import itertools
import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import peft
import transformers

import airfed

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PARTS = ["antenna", "amplifier", "cable", "oscillator", "filter", "mixer"]
GOOD = ["fine", "working", "stable", "healthy"]
BAD = ["broken", "faulty", "dead", "damaged"]

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def reports(parts):
    """Reports from the field, and whether each calls for a repair. A "not" turns the meaning round."""
    texts, labels = [], []
    for part, state, negated in itertools.product(parts, GOOD + BAD, (False, True)):
        texts.append(f"the {part} is {'not ' if negated else ''}{state}")
        labels.append("repair" if (state in BAD) != negated else "leave")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    return tokenizer(texts, padding=True, return_tensors="np"), labels


def data():
    """The test is on parts that no device has a report of."""
    return *reports(PARTS[:4]), *reports(PARTS[4:])


def model(shape, classes):
    encoder = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=classes)
    return peft.get_peft_model(encoder, peft.LoraConfig(task_type="SEQ_CLS", r=2, target_modules=["query", "value"]))


SCENARIO = {
    "rounds": 12,
    "devices": 4,
    "task": {
        "dataset": f"{__file__}:data",
        "model": f"{__file__}:model",
        "algorithm": {"kind": "fedsgd", "optimizer": "adam", "lr": 0.01},
        "evaluate_every": 2,
    },
    "scheme": {"kind": "reed", "chips": 4},
    "channel": {"kind": "rayleigh", "snr_db": 10},
}

if __name__ == "__main__":
    result = airfed.run(SCENARIO, in_process=True)
    sent = result.summary["broadcast_bits"] / 32
    total = sum(tensor.numel() for tensor in result.model.values())
    print(f"{sent:,.0f} of {total:,} values travel; the test accuracy is {result.summary['accuracy']:.2f}")
    print(f"Report: {result.folder / 'report.html'}")
