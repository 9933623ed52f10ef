import { pino, stdTimeFunctions, type DestinationStream } from 'pino';
import type { Environment } from '../config/environment.js';
import type { Log } from './log.js';

const MAX_UNWRITTEN_CHARACTERS = 16 * 1024 * 1024;

/**
 * Writes once per turn of the event loop. Output that is stuck, closed or on a full disk costs
 * lines and nothing else; pino's own destination would hang the exit or throw.
 */
function lossyOutput(): DestinationStream {
  const { stdout } = process;
  let lines = '';
  const flush = (): void => {
    if (lines !== '' && stdout.writableLength < MAX_UNWRITTEN_CHARACTERS) stdout.write(lines);
    lines = '';
  };
  process.on('exit', flush);
  return {
    write(line) {
      if (lines === '') setImmediate(flush);
      lines += line;
    },
  };
}

async function openOutput(): Promise<DestinationStream> {
  process.stdout.on('error', () => {});
  if (!process.stdout.isTTY) return lossyOutput();
  const { build } = await import('pino-pretty');
  return build({ singleLine: true, sync: true, translateTime: 'SYS:HH:MM:ss' });
}

/** JSON lines on standard output, or readable ones if that is a terminal. */
export async function createLog({ logLevel }: Environment): Promise<Log> {
  const options = {
    level: logLevel,
    base: null,
    timestamp: stdTimeFunctions.isoTime,
    formatters: { level: (level: string) => ({ level }) },
  };
  const output = await openOutput();
  const log: Log = pino(options, output);
  return log;
}
