/** A session's batches, as docs/sessions.md gives them. Pure. */

export const Kind = { open: 0, data: 1, credit: 2, end: 3, reset: 4 };

export interface Frame {
  kind: number;
  stream: number;
  content: Uint8Array;
}

const FORMAT = 1;
const HEADER = 9;

export function pack(frames: Frame[]): Uint8Array<ArrayBuffer> {
  const batch = new Uint8Array(frames.reduce((size, { content }) => size + HEADER + content.length, 1));
  const view = new DataView(batch.buffer);
  batch[0] = FORMAT;
  let at = 1;
  for (const { kind, stream, content } of frames) {
    view.setUint8(at, kind);
    view.setUint32(at + 1, stream);
    view.setUint32(at + 5, content.length);
    batch.set(content, at + HEADER);
    at += HEADER + content.length;
  }
  return batch;
}

export function unpack(batch: Uint8Array): Frame[] {
  if (batch[0] !== FORMAT) throw new Error("the node speaks another version of the sessions' protocol");
  const view = new DataView(batch.buffer, batch.byteOffset, batch.length);
  const frames: Frame[] = [];
  for (let at = 1; at + HEADER <= batch.length;) {
    const end = at + HEADER + view.getUint32(at + 5);
    frames.push({
      kind: view.getUint8(at),
      stream: view.getUint32(at + 1),
      content: batch.subarray(at + HEADER, end),
    });
    at = end;
  }
  return frames;
}

export function creditIn(content: Uint8Array): number {
  return content.reduce((amount, byte) => amount * 256 + byte, 0);
}

export const creditOf = (amount: number) => Uint8Array.of(amount >>> 24, amount >>> 16, amount >>> 8, amount);
