import { Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import { Environment } from '../../platform/environment.js';
import { ApiKeys } from '../keys/api-keys.js';
import { AuthLog } from '../auth-log.js';
import { bearerToken, unauthorized } from '../guards.js';
import type { Operator } from '../identity.js';
import { claimsToBeKey } from '../keys/key-format.js';
import { KeyRing } from '../keys/key-ring.js';
import { verifyOperatorToken } from '../tokens/local-tokens.js';
import { AuthRefusal } from '../refusal.js';
import { loadSecret } from '../tokens/secret.js';
import { OperatorSessions } from './sessions.js';

/** Lets in an operator of any role, and sets `request.operator`. */
@Injectable()
export class OperatorGuard implements CanActivate {
  private readonly secret: string;

  constructor(
    environment: Environment,
    private readonly sessions: OperatorSessions,
    private readonly log: AuthLog,
    private readonly keys: ApiKeys,
    private readonly ring: KeyRing,
  ) {
    this.secret = loadSecret(environment);
  }

  async canActivate(context: ExecutionContext): Promise<true> {
    const request = context.getArgByIndex<FastifyRequest>(0);
    try {
      request.operator = this.sessions.speaksFor(request)
        ? await this.sessions.require(request)
        : await this.operatorOf(await bearerToken(request));
      return true;
    } catch (error) {
      if (!(error instanceof AuthRefusal)) throw error;
      this.log.refused('admin', error);
      throw unauthorized(error, { realm: 'ostiary-admin' });
    }
  }

  private async operatorOf(token: string): Promise<Operator> {
    if (claimsToBeKey(token)) return this.keys.operator(token);
    const operator = await verifyOperatorToken(this.secret, token);
    await this.ring.requireUnrevoked(operator.tokenId);
    return operator;
  }
}
