import { pino, stdTimeFunctions, type DestinationStream } from 'pino';
import type { Environment } from '../environment.js';

/** Fields must hold no token, secret or message content. */
export type LogFields = Record<string, unknown>;

/** The process's logger, and its injection token. */
export abstract class Log {
  abstract debug(fields: LogFields, message: string): void;
  abstract info(fields: LogFields, message: string): void;
  abstract warn(fields: LogFields, message: string): void;
  abstract error(fields: LogFields, message: string): void;
}

/** An error's root cause, for the log. Libraries quote their input, so quoted text is left out. */
export function describeError(error: unknown): LogFields {
  if (!(error instanceof Error)) return { error: typeof error };
  if (error.cause instanceof Error) return describeError(error.cause);
  const lastLine = error.message.trim().split('\n').at(-1) ?? '';
  const message = lastLine.replace(/["'`].*["'`]/, '…').slice(0, 200);
  const frames = error.stack?.slice(error.stack.indexOf(error.message) + error.message.length);
  return {
    error: `${error.name}: ${message}`,
    code: (error as NodeJS.ErrnoException).code,
    at: frames?.trim().split(/\n\s*/, 4),
  };
}

const MAX_UNWRITTEN_CHARACTERS = 16 * 1024 * 1024;

let unflushed = '';

function flush(): void {
  const { stdout } = process;
  if (unflushed !== '' && stdout.writableLength < MAX_UNWRITTEN_CHARACTERS) stdout.write(unflushed);
  unflushed = '';
}

/**
 * Writes once per turn of the event loop. If the output is stuck, closed or on a full disk, lines
 * are dropped. pino's own destination would hang the exit or throw.
 */
const lossyOutput: DestinationStream = {
  write(line) {
    if (unflushed === '') setImmediate(flush);
    unflushed += line;
  },
};

// JSON leaves these control characters as they are, and a terminal may obey them.
const C1_CONTROL = /[\u0080-\u009f]/g;
const escaped = (control: string): string => `\\u00${control.charCodeAt(0).toString(16)}`;

// The process has one output, however many gateways it starts.
let output: Promise<DestinationStream> | undefined;

async function openOutput(): Promise<DestinationStream> {
  process.stdout.on('error', () => {});
  process.on('exit', flush);
  if (!process.stdout.isTTY) return lossyOutput;
  const { prettyFactory } = await import('pino-pretty');
  const pretty = prettyFactory({ singleLine: true, translateTime: 'SYS:HH:MM:ss' });
  return { write: (line) => void process.stdout.write(pretty(line).replace(C1_CONTROL, escaped)) };
}

/** JSON lines on standard output, or readable ones if that is a terminal. */
export async function createLog({ logLevel }: Environment): Promise<Log> {
  const options = {
    level: logLevel,
    base: null,
    timestamp: stdTimeFunctions.isoTime,
    formatters: { level: (level: string) => ({ level }) },
  };
  output ??= openOutput();
  const log: Log = pino(options, await output);
  return log;
}
