import { Readable } from 'node:stream';
import { Injectable } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { stringifyJson } from '../../json/json.js';
import { Log } from '../../observability/log.js';
import { csvHeader, csvRows } from './csv.js';
import { toProblem } from './problem.js';

export const NDJSON = 'application/x-ndjson; charset=utf-8';

export interface Export {
  name: string;
  format: 'csv' | 'ndjson';
  /** For CSV. An ndjson line is the whole item. */
  columns: readonly string[];
  batches: AsyncGenerator<object[]>;
}

export function ndjsonLine(item: object): string {
  return `${stringifyJson(item)}\n`;
}

/** Streams a list. A batch is read only once the client has taken the one before. */
@Injectable()
export class Exporter {
  constructor(private readonly log: Log) {}

  async stream(reply: FastifyReply, list: Export): Promise<Readable> {
    // Read before the headers go, so that a bad request still gets its problem document.
    const first = await list.batches.next();
    reply.type(list.format === 'csv' ? 'text/csv; charset=utf-8' : NDJSON);
    reply.header('content-disposition', `attachment; filename="${list.name}.${list.format}"`);
    const text = this.textOf(reply, list, first.done ? [] : first.value);
    return Readable.from(text, { objectMode: false });
  }

  private async *textOf(reply: FastifyReply, list: Export, first: object[]) {
    const encode = (items: object[]): string =>
      list.format === 'csv' ? csvRows(list.columns, items) : items.map(ndjsonLine).join('');
    try {
      yield (list.format === 'csv' ? csvHeader(list.columns) : '') + encode(first);
      for await (const items of list.batches) yield encode(items);
    } catch (error) {
      if (reply.raw.destroyed) return;
      const { detail } = toProblem(error, this.log);
      this.log.warn({ list: list.name, detail }, 'An export was cut short');
      // To an HTTP/1.0 client, such as a proxy, an orderly close would look like the end.
      reply.raw.socket?.resetAndDestroy();
      throw error;
    }
  }
}
