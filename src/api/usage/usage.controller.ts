import { Controller, Get, Injectable, Module, Options, Req, Res, UseGuards } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { planRequired } from '../../calls/refusals.js';
import { Catalog, CatalogModule } from '../../catalog/catalog.js';
import { UsageBearerGuard } from '../../identity/guards.js';
import { USAGE_PATH } from '../../identity/resources.js';
import { IdentityModule } from '../../identity/identity.module.js';
import { CallerUsage } from '../../metering/limits/caller-usage.js';
import { Entitlements } from '../../metering/policy/entitlements.js';
import { MeteringModule } from '../../metering/metering.module.js';
import { preflightHeaders } from '../../platform/http/cors.js';
import { sendJson } from '../../platform/http/reply.js';
import { Public } from '../../platform/http/routes.js';
import { PlatformModule } from '../../platform/platform.module.js';
import { ApiModule } from '../api.module.js';
import { CeilingGuard } from '../guards.js';

const PREFLIGHT = preflightHeaders('GET, OPTIONS', 'Accept');

@Injectable()
class UsageCeilingGuard extends CeilingGuard {
  protected isExempt(): boolean {
    return false;
  }
}

/** Tells a caller its limits, and how much of each it has used. */
@Controller(USAGE_PATH)
class UsageController {
  constructor(
    private readonly catalog: Catalog,
    private readonly entitlements: Entitlements,
    private readonly usage: CallerUsage,
  ) {}

  @Public()
  @Options()
  preflight(@Res() reply: FastifyReply): void {
    void reply.code(204).headers(PREFLIGHT).send();
  }

  @Public()
  @Get()
  @UseGuards(UsageBearerGuard, UsageCeilingGuard)
  async read(@Req() { identity }: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    const snapshot = this.catalog.current;
    const entitlement = this.entitlements.of(snapshot, identity);
    if (entitlement.suspended) throw planRequired({ identity, entitlement, snapshot });
    const { limits, credits } = await this.usage.of(snapshot, identity, entitlement);
    reply.header('cache-control', 'no-store');
    sendJson(reply, 200, { account: identity.account, plan: entitlement.plan, limits, credits });
  }
}

@Module({
  imports: [PlatformModule, CatalogModule, IdentityModule, MeteringModule, ApiModule],
  controllers: [UsageController],
})
export class CallerUsageModule {}
