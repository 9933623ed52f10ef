/** Bytes that are written one piece after another, because joining large ones would copy them. */
export class Pieces {
  readonly length: number;

  constructor(readonly buffers: Buffer[]) {
    this.length = buffers.reduce((total, buffer) => total + buffer.length, 0);
  }

  static of(content: string | Buffer | Pieces): Pieces {
    if (content instanceof Pieces) return content;
    return new Pieces([typeof content === 'string' ? Buffer.from(content) : content]);
  }
}
