import { Injectable } from '@nestjs/common';
import type { SignInFailure } from '../contract/console/sign-in.js';
import { Log } from '../platform/telemetry/log.js';
import type { IssuerError } from './issuers/issuer-client.js';
import type { AuthRefusal } from './refusal.js';

const WINDOW_MS = 10_000;
const LINES_PER_WINDOW = 10;

type Door = 'a2a' | 'mcp' | 'admin' | 'portal';

interface Tally {
  since: number;
  written: number;
  skipped: number;
}

/** Logs why requests were refused. Each reason has its own rate limit, so a flood hides no other. */
@Injectable()
export class AuthLog {
  private readonly tallies = new Map<string, Tally>();

  constructor(private readonly log: Log) {}

  refused(door: Door, { reason, message, auth }: AuthRefusal): void {
    const issuer = auth?.issuer;
    const fields = this.countLine(`${door} ${reason} ${issuer}`);
    if (fields) this.log.info({ door, reason, issuer, ...fields }, `Token refused: ${message}`);
  }

  undecided(door: Door, { message, auth }: IssuerError): void {
    const issuer = auth?.issuer;
    const fields = this.countLine(`undecided ${issuer}`);
    if (fields)
      this.log.warn({ door, issuer, ...fields }, `Token not checked with the issuer: ${message}`);
  }

  signInFailed(who: 'An operator' | 'A customer', reason: SignInFailure, why: string): void {
    const fields = this.countLine(`sign-in ${who} ${reason}`);
    if (fields) this.log.warn({ reason, ...fields }, `${who} was not signed in: ${why}`);
  }

  keysFailed(issuer: string, { message }: IssuerError): void {
    this.log.warn(
      { issuer },
      `The issuer's keys were not fetched; known keys stay in use: ${message}`,
    );
  }

  keysRecovered(issuer: string): void {
    this.log.info({ issuer }, "The issuer's keys were fetched again");
  }

  /** Returns undefined if the line is over its limit, or else how many were skipped before it. */
  private countLine(kind: string): { skipped?: number } | undefined {
    const now = performance.now();
    let tally = this.tallies.get(kind);
    if (!tally || now - tally.since >= WINDOW_MS) {
      tally = { since: now, written: 0, skipped: tally?.skipped ?? 0 };
      this.tallies.set(kind, tally);
    }
    if (tally.written >= LINES_PER_WINDOW) {
      tally.skipped++;
      return undefined;
    }
    const { skipped } = tally;
    tally.written++;
    tally.skipped = 0;
    return skipped > 0 ? { skipped } : {};
  }
}
