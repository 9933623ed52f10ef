import { Controller, Get, Injectable, Module, Options, Req, Res, UseGuards } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { AdminModule } from '../../admin/admin.module.js';
import { planRequired } from '../../calls/refusals.js';
import { CatalogModule } from '../../catalog/catalog.js';
import { UsageBearerGuard } from '../../identity/guards.js';
import { USAGE_PATH } from '../../identity/resources.js';
import { IdentityModule } from '../../identity/identity.module.js';
import { CallerUsage } from '../../metering/limits/caller-usage.js';
import { MeteringModule } from '../../metering/metering.module.js';
import { preflightHeaders } from '../../platform/http/cors.js';
import { sendJson } from '../../platform/http/reply.js';
import { Public } from '../../platform/http/routes.js';
import { PlatformModule } from '../../platform/platform.module.js';
import { ApiModule } from '../api.module.js';
import { CeilingGuard } from '../guards.js';
import { OwnRecords, type Customer } from './own-records.js';

const CALLS_PATH = '/api/v1/calls';
const SKILLS_PATH = '/api/v1/skills';
const PREFLIGHT = preflightHeaders('GET, OPTIONS', 'Accept');

@Injectable()
export class UsageCeilingGuard extends CeilingGuard {
  protected isExempt(): boolean {
    return false;
  }
}

/** Tells a caller its limits and their use, its own calls, and the skills that it may use. */
@Controller()
class UsageController {
  constructor(
    private readonly records: OwnRecords,
    private readonly usage: CallerUsage,
  ) {}

  @Public()
  @Options([USAGE_PATH, CALLS_PATH, SKILLS_PATH])
  preflight(@Res() reply: FastifyReply): void {
    void reply.code(204).headers(PREFLIGHT).send();
  }

  @Public()
  @Get(USAGE_PATH)
  @UseGuards(UsageBearerGuard, UsageCeilingGuard)
  async read(@Res() reply: FastifyReply): Promise<void> {
    const { snapshot, identity, entitlement } = this.admit(reply);
    const { limits, credits } = await this.usage.of(snapshot, identity, entitlement);
    sendJson(reply, 200, {
      account: (identity.real ?? identity).account,
      plan: entitlement.plan,
      limits,
      credits,
    });
  }

  @Public()
  @Get(CALLS_PATH)
  @UseGuards(UsageBearerGuard, UsageCeilingGuard)
  async calls(@Req() { query }: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    sendJson(reply, 200, await this.records.calls(this.admit(reply).identity, query));
  }

  @Public()
  @Get(SKILLS_PATH)
  @UseGuards(UsageBearerGuard, UsageCeilingGuard)
  skills(@Req() { query }: FastifyRequest, @Res() reply: FastifyReply): void {
    sendJson(reply, 200, this.records.skills(this.admit(reply).identity, query));
  }

  /** Throws for a suspended account or member. */
  private admit(reply: FastifyReply): Customer {
    const customer = this.records.customerOf(reply.request.identity);
    if (customer.entitlement.suspended) throw planRequired(customer);
    reply.header('cache-control', 'no-store');
    return customer;
  }
}

@Module({
  imports: [PlatformModule, CatalogModule, IdentityModule, MeteringModule, AdminModule, ApiModule],
  controllers: [UsageController],
  providers: [OwnRecords],
  exports: [OwnRecords],
})
export class CallerUsageModule {}
