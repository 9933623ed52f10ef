import type { Quantities, QuantityKind } from '../../contract/costs.js';
import { objectsIn, parseOrKeep } from '../transport/json-stream.js';
import type { Reply } from '../transport/reply.js';
import { reportsIn, type Place, type Report } from './quantities.js';
import { tokensInEvent, tokensInFile, tokensInReply, tokensInText } from './token-estimate.js';

const MAY_BE_JSON = /json|^\s*text\/plain|^$/i;
const IS_TEXT = /^\s*text\/|xml/i;

/**
 * Meters a reply: the usage figures that it reports, and the output that they do not cover. A
 * stream's figures are running totals, so the last one counts.
 */
export class UsageMeter {
  private found: Record<string, number> = {};
  /** For each kind of quantity that output adds to, the tokens received since its last report. */
  private readonly uncovered = new Map<QuantityKind, number>();

  constructor(readonly places: Place[]) {
    for (const { kind } of places) if (kind !== 'input') this.uncovered.set(kind, 0);
  }

  /** A copy of the figures so far, if there are any. */
  get reported(): Quantities | undefined {
    return Object.keys(this.found).length > 0 ? { ...this.found } : undefined;
  }

  tokensSinceReportOf(kind: QuantityKind): number {
    return this.uncovered.get(kind) ?? 0;
  }

  reportsIn(value: unknown): Report[] {
    return reportsIn(value, this.places);
  }

  /** Reported figures cover the output beside them, so that is counted only if some are missing. */
  record(reports: Report[], countOutput: () => number): void {
    for (const { quantity, figure } of reports) this.found[quantity] = figure;
    let tokens: number | undefined;
    for (const [kind, before] of this.uncovered) {
      const isReported = reports.some((report) => report.kind === kind);
      this.uncovered.set(kind, isReported ? 0 : before + (tokens ??= countOutput()));
    }
  }

  /** Reads a whole reply that is parsed already. */
  read(reply: unknown): void {
    this.record(this.reportsIn(reply), () => tokensInReply(reply));
  }

  readonly readEvent = (data: string, name?: string): void => {
    const event = parseOrKeep(data);
    const reports = this.reportsIn(event);
    // Numbers are output too, unless the event is there to report figures.
    this.record(reports, () => tokensInEvent(event, name, reports.length > 0 ? 0 : 1));
  };

  /** Reads a whole body. An event stream has been read already, as it arrived. */
  readBody(reply: Reply): void {
    if (reply.isEventStream) return;
    this.startOver();
    if (!MAY_BE_JSON.test(reply.type)) return this.record([], () => tokensInBytes(reply));
    const text = reply.textIfAny();
    const body = parseOrKeep(text);
    if (typeof body === 'string') return this.readObjects(text);
    if (!Array.isArray(body)) return this.read(body);
    // Gemini streams its reply as a JSON list, so each item is read like an event.
    for (const item of body) this.read(item);
    this.record(this.reportsIn(body), () => 0);
  }

  /** Reads a body that is still arriving, and leaves its bytes as they are. */
  readUnfinishedBody(reply: Reply): void {
    if (reply.isEventStream || reply.chunks.length === 0) return;
    this.startOver();
    if (MAY_BE_JSON.test(reply.type)) this.readObjects(Buffer.concat(reply.chunks).toString());
    else this.record([], () => tokensInBytes(reply));
  }

  /** Reads lines of JSON, as Ollama sends, or the start of a list. Anything else is plain text. */
  private readObjects(text: string): void {
    let isPlain = true;
    for (const object of objectsIn(text)) {
      this.readEvent(object);
      isPlain = false;
    }
    if (isPlain) this.record([], () => tokensInText(text.trim()));
  }

  /** Resets the counts, as a cancel may have read part of the body, which is then read again. */
  private startOver(): void {
    this.found = {};
    for (const kind of this.uncovered.keys()) this.uncovered.set(kind, 0);
  }
}

function tokensInBytes({ type, chunks }: Reply): number {
  if (IS_TEXT.test(type)) return tokensInText(Buffer.concat(chunks).toString());
  const length = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
  return length > 0 ? tokensInFile(length) : 0;
}
