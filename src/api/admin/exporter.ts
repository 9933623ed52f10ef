import { Injectable } from '@nestjs/common';
import { stringify, type Options } from 'csv-stringify/sync';
import { basename } from 'node:path';
import { Readable } from 'node:stream';
import type { z } from 'zod';
import type { Listing } from '../../admin/recorded-access.js';
import { exportName } from '../../contract/export-name.js';
import type { ProgressLine, Route } from '../../contract/schemas/index.js';
import { stringifyJson } from '../../platform/json/json.js';
import { Log } from '../../platform/telemetry/log.js';
import type { Input } from './endpoint.js';
import { toProblem } from './problem.js';

const CSV: Options = {
  record_delimiter: 'windows',
  escape_formulas: true,
  // Where the list separator is a semicolon, a spreadsheet would start a new cell at one.
  quoted_match: /[;\t\r\n]/,
  cast: {
    boolean: String,
    object: (value) => stringifyJson(value),
    // Some spreadsheets trim a cell before they look for a formula, which the library does not.
    string: (text) => (/^[\s\p{C}]+[-=+@]/u.test(text) ? `'${text}` : text),
  },
};

const NDJSON = 'application/x-ndjson; charset=utf-8';
const ndjsonLine = (item: object): string => `${stringifyJson(item)}\n`;

/** An export's columns are the fields of the route's items, in order. */
function columnsOf({ response }: Route): string[] {
  return Object.keys((response.shape.items as z.ZodArray<z.ZodObject>).element.shape);
}

type Request = Pick<Input<'replay'>, 'route' | 'reply' | 'signal'> & { query: { format: string } };

/** A long task that yields its progress and returns its result. */
type Work = AsyncGenerator<object, object>;

/** Streams exports and progress with backpressure: it reads on only as the client keeps up. */
@Injectable()
export class Exporter {
  constructor(private readonly log: Log) {}

  /** Returns a page unchanged, or streams an export as a file. `columns` applies only to CSV. */
  async list(
    { route, query, reply }: Request,
    reading: Listing | Promise<Listing>,
    columns = columnsOf(route),
  ) {
    const listing = await reading;
    if (!('batches' in listing)) return listing;
    const { batches } = listing;
    const name = basename(reply.request.routeOptions.url ?? '');
    const isCsv = query.format === 'csv';
    const encode = (items: object[]): string =>
      isCsv ? stringify(items, { ...CSV, columns }) : items.map(ndjsonLine).join('');
    // The first batch is read before any header is sent, so a bad request still gets a problem.
    const first = await batches.next();
    reply.type(isCsv ? 'text/csv; charset=utf-8' : NDJSON);
    reply.header('content-disposition', `attachment; filename="${exportName(name, query)}"`);

    const { log } = this;
    async function* text() {
      try {
        // Without a byte-order mark, Excel misreads every script but Latin.
        const header = isCsv ? `\ufeff${stringify([columns], CSV)}` : '';
        yield header + encode(first.done ? [] : first.value);
        for await (const items of batches) yield encode(items);
      } catch (error) {
        if (reply.raw.destroyed) return;
        log.warn({ list: name, detail: toProblem(error, log).detail }, 'An export was cut short');
        // To an HTTP/1.0 client, such as a proxy, an orderly close would look like the end.
        reply.raw.socket?.resetAndDestroy();
        throw error;
      }
    }
    return Readable.from(text(), { objectMode: false });
  }

  /** Returns the work's result, or with `tellsProgress` streams its progress and result as ndjson. */
  async work(
    { reply, signal }: Pick<Request, 'reply' | 'signal'>,
    work: Work,
    tellsProgress: boolean,
  ) {
    if (tellsProgress) {
      // The header keeps nginx from holding the lines back.
      reply.type(NDJSON).header('x-accel-buffering', 'no');
      return Readable.from(this.linesOf(work, signal), { objectMode: false });
    }
    let step = await work.next();
    while (!step.done) step = await work.next();
    return step.value;
  }

  private async *linesOf(work: Work, signal: AbortSignal): AsyncGenerator<string> {
    const line: (content: ProgressLine<object, object>) => string = ndjsonLine;
    try {
      let step = await work.next();
      for (; !step.done; step = await work.next()) yield line({ progress: step.value });
      yield line({ result: step.value });
    } catch (error) {
      if (!signal.aborted) yield line({ problem: toProblem(error, this.log) });
    }
  }
}
