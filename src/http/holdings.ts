import type { ServerResponse } from 'node:http';

/** Anything smaller is bounded well enough by the number of connections, and is not counted. */
export const LARGE_BYTES = 16_384;

interface Holder {
  bytes: number;
  /** Oldest first. */
  responses: Map<ServerResponse, number>;
}

/** The memory that each account's open requests hold, until their responses close. */
export class Holdings {
  totalBytes = 0;
  private readonly holders = new Map<string, Holder>();

  bytesOf(account: string): number {
    return this.holders.get(account)?.bytes ?? 0;
  }

  add(account: string, response: ServerResponse, bytes: number): void {
    if (response.destroyed) return;
    const holder = this.holders.get(account) ?? {
      bytes: 0,
      responses: new Map<ServerResponse, number>(),
    };
    this.holders.set(account, holder);
    const held = holder.responses.get(response);
    if (held === undefined) response.once('close', () => this.release(account, holder, response));
    holder.responses.set(response, (held ?? 0) + bytes);
    holder.bytes += bytes;
    this.totalBytes += bytes;
  }

  /** Cuts off the oldest response of the account that holds the most. */
  cutOne(): void {
    const [account, holder] = [...this.holders].reduce((largest, next) =>
      next[1].bytes > largest[1].bytes ? next : largest,
    );
    const [oldest] = holder.responses.keys();
    if (oldest) this.release(account, holder, oldest.destroy());
  }

  private release(account: string, holder: Holder, response: ServerResponse): void {
    const bytes = holder.responses.get(response);
    if (bytes === undefined) return;
    holder.responses.delete(response);
    holder.bytes -= bytes;
    this.totalBytes -= bytes;
    if (holder.responses.size === 0) this.holders.delete(account);
  }
}
