"""Two runs of a tiny language model, the first also logged to TensorBoard. It prints what each logged."""

import json

import torch
import transformers

rows = [{"input_ids": row, "labels": row} for row in torch.randint(50, (8, 8))]
config = transformers.GPT2Config(vocab_size=50, n_positions=8, n_embd=16, n_layer=1, n_head=2)
histories = []
for report_to in ("tensorboard", "none"):
    settings = {"max_steps": 4, "logging_steps": 1, "eval_strategy": "steps", "eval_steps": 2}
    settings |= {"save_strategy": "no", "use_cpu": True, "disable_tqdm": True, "report_to": report_to}
    trainer = transformers.Trainer(
        transformers.GPT2LMHeadModel(config),
        transformers.TrainingArguments(output_dir="out", **settings),
        train_dataset=rows,
        eval_dataset=rows,
    )
    trainer.train()
    histories.append(trainer.state.log_history)
print("logged", json.dumps(histories))
