"""LoRA fine-tuning of a chat model. The same file runs on a laptop, on Slurm and on Kubernetes.

python train.py                       # here
python train.py --queue train-hpc     # on a cluster
"""

import argparse
import json
import os
import random
import tempfile

from crossdock import OutputModel, Task


def parse_arguments():
    parser = argparse.ArgumentParser(description="LoRA fine-tuning of a chat model.")
    add = parser.add_argument
    add("--model", default="Qwen/Qwen2.5-0.5B-Instruct", help="a model on the Hugging Face Hub, or a folder")
    add(
        "--data",
        default="trl-lib/Capybara",
        help="a Hub dataset or a JSON Lines file, with `messages` in each row",
    )
    add("--max-rows", type=int, default=2000)
    add("--max-length", type=int, default=1024, help="tokens in a row")
    add("--eval-share", type=float, default=0.1, help="the share of rows held out")
    add("--epochs", type=int, default=1)
    add("--lr", type=float, default=2e-4)
    add("--batch-size", type=int, default=4)
    add("--lora-rank", type=int, default=16)
    add("--seed", type=int, default=0)
    add("--ask", help="a question to put to the model before and after")
    add("--name", default="chat-finetune", help="the name to register the model under")
    add("--queue", help="send the run to this queue instead of running it here")
    return parser.parse_args()


def read_conversations(source, limit):
    if not source.lower().endswith((".jsonl", ".json")):
        from datasets import load_dataset

        return [row["messages"] for row in load_dataset(source, split="train", streaming=True).take(limit)]
    conversations = []
    with open(source, encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            try:
                conversations += [json.loads(line)["messages"]] if line.strip() else []
            except (ValueError, KeyError, TypeError):
                raise ValueError(f'{source}, line {number}: expected {{"messages": [...]}}') from None
    return conversations[:limit]


def encode(tokenizer, messages, max_length):
    """Token ids, with the loss on the last answer only."""
    prompt = tokenizer.apply_chat_template(messages[:-1], add_generation_prompt=True)["input_ids"]
    whole = tokenizer.apply_chat_template(messages)["input_ids"][:max_length]
    return {"input_ids": whole, "labels": ([-100] * len(prompt) + whole[len(prompt) :])[: len(whole)]}


def split_rows(tokenizer, args):
    rows = [
        encode(tokenizer, messages, args.max_length)
        for messages in read_conversations(args.data, args.max_rows)
    ]
    rows = [row for row in rows if row["labels"][-1] != -100]  # The others were cut off before the answer.
    if len(rows) < 2:
        raise ValueError(f"{args.data} has fewer than two conversations that fit in {args.max_length} tokens")
    random.Random(0).shuffle(rows)  # Not --seed: runs can be compared only on the same held-out rows.
    held_out = max(1, round(len(rows) * args.eval_share))
    return rows[held_out:], rows[:held_out]


def answer(model, tokenizer, question):
    messages = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt").to(
        model.device
    )
    tokens = model.generate(**prompt, max_new_tokens=24, do_sample=False)
    return tokenizer.decode(tokens[0, prompt["input_ids"].shape[1] :], skip_special_tokens=True)


def train(args, log, folder):
    # Imported here, so that sending the task needs none of them on your own machine.
    import torch
    import transformers
    from peft import LoraConfig, get_peft_model

    from crossdock import huggingface

    class Report(
        transformers.TrainerCallback
    ):  # Only prints: Crossdock records the Trainer's metrics itself.
        def on_log(self, _args, state, _control, logs, **_):
            if "loss" in logs:
                print(f"step {state.global_step}/{state.max_steps}  loss {logs['loss']:.3f}")

    transformers.set_seed(args.seed)
    bf16 = torch.cuda.is_available() and torch.cuda.is_bf16_supported()
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    train_rows, eval_rows = split_rows(tokenizer, args)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        args.model, dtype=torch.bfloat16 if bf16 else torch.float32
    )
    if args.ask:
        print("Before:", answer(model, tokenizer, args.ask))

    lora = LoraConfig(
        r=args.lora_rank, lora_alpha=2 * args.lora_rank, target_modules="all-linear", task_type="CAUSAL_LM"
    )
    trainer = transformers.Trainer(
        model=get_peft_model(model, lora),
        args=transformers.TrainingArguments(
            output_dir=os.path.join(folder, "trainer"),
            num_train_epochs=args.epochs,
            learning_rate=args.lr,
            per_device_train_batch_size=args.batch_size,
            per_device_eval_batch_size=args.batch_size,
            bf16=bf16,
            seed=args.seed,
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            dataloader_pin_memory=torch.cuda.is_available(),
        ),
        train_dataset=train_rows,
        eval_dataset=eval_rows,
        data_collator=transformers.DataCollatorForSeq2Seq(tokenizer),
        callbacks=[Report()],
    )
    trainer.remove_callback(transformers.PrinterCallback)
    huggingface.train(trainer)  # Saves every ten minutes and on a warning, and resumes.
    eval_loss = trainer.evaluate()["eval_loss"]
    log.report_single_value("eval_loss", eval_loss)
    print(f"eval_loss {eval_loss:.4f}")

    merged = trainer.model.merge_and_unload()
    merged.config.use_cache = True  # Trainer turned it off, and serving is slow without it.
    if args.ask:
        print("After:", answer(merged, tokenizer, args.ask))
    merged.to(torch.bfloat16).save_pretrained(os.path.join(folder, "merged"))
    tokenizer.save_pretrained(os.path.join(folder, "merged"))
    return os.path.join(folder, "merged")


def main():
    args = parse_arguments()
    task = Task.init(project_name="Chat", task_name="Fine-tune", task_type=Task.TaskTypes.training)
    if args.queue:
        task.execute_remotely(queue_name=args.queue)
    with tempfile.TemporaryDirectory() as folder:
        merged = train(args, task.get_logger(), folder)
        model = OutputModel(task=task, name=args.name, framework="PyTorch")
        model.update_weights_package(weights_path=merged, auto_delete_file=False)
    print(f"Registered model {model.id}")


if __name__ == "__main__":
    main()
