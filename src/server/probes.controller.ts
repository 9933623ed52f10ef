import { Controller, Get, Header, Res } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { PolicyStore } from '../metering/policy/policy-store.js';
import { Database } from '../platform/database/database.js';
import { sendJson } from '../platform/http/reply.js';
import { Served } from '../platform/http/routes.js';
import { Listeners } from './listeners.js';

@Controller()
export class ProbesController {
  constructor(
    private readonly database: Database,
    private readonly listeners: Listeners,
    private readonly policies: PolicyStore,
  ) {}

  @Served({ listener: 'both' })
  @Get('healthz')
  @Header('cache-control', 'no-store')
  health(): object {
    return { status: 'alive' };
  }

  @Served({ listener: 'both' })
  @Get('readyz')
  @Header('cache-control', 'no-store')
  async readiness(@Res() reply: FastifyReply): Promise<void> {
    if (this.listeners.isDraining) return sendJson(reply, 503, { status: 'shutting down' });
    const isReachable = await this.database.isReachable();
    if (!isReachable) return sendJson(reply, 503, { status: 'database unavailable' });
    if (this.policies.isStale) return sendJson(reply, 503, { status: 'policy stale' });
    sendJson(reply, 200, { status: 'ready' });
  }
}
