import { Injectable } from '@nestjs/common';
import { InjectThrottlerStorage, type ThrottlerStorage } from '@nestjs/throttler';
import { GatewayError } from '../../platform/errors.js';
import { ThrottledRequests } from './throttled-requests.js';

export function overCeiling(limit: number): GatewayError {
  const detail = `requests that run no skill are limited to ${limit} per second`;
  return new GatewayError('rateLimited', detail, { retryAfter: 1 });
}

/** Counts a request against `limits.unmeteredPerSecond`, if CeilingGuard left it uncounted. */
@Injectable()
export class Ceiling {
  constructor(
    @InjectThrottlerStorage() private readonly storage: ThrottlerStorage,
    private readonly throttled: ThrottledRequests,
  ) {}

  /** Rejects if the account has made `limit` such requests in the last second. */
  async count(account: string, limit: number): Promise<void> {
    const { isBlocked } = await this.storage.increment(account, 1000, limit, 0, 'default');
    if (!isBlocked) return;
    this.throttled.count(account);
    throw overCeiling(limit);
  }
}
