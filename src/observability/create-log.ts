import { destination, pino, stdTimeFunctions, type DestinationStream } from 'pino';
import type { Environment } from '../config/environment.js';
import type { Log } from './log.js';

// A reader that has stopped must cost lines, not memory or calls.
const MAX_UNWRITTEN_BYTES = 16 * 1024 * 1024;

async function openOutput(): Promise<DestinationStream> {
  if (!process.stdout.isTTY) return destination({ sync: false, maxLength: MAX_UNWRITTEN_BYTES });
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
