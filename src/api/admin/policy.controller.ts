import { Controller } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { PolicyReader } from '../../admin/policy/policy-reader.js';
import { PolicyEditor } from '../../admin/policy/policy-editor.js';
import { Replayer } from '../../metering/replay/replayer.js';
import { Endpoint, Validated, type Input } from './endpoint.js';
import { Exporter } from './exporter.js';

function tagged<View extends { etag: string }>(reply: FastifyReply, view: View): View {
  reply.header('etag', view.etag);
  return view;
}

@Controller()
export class PolicyController {
  constructor(
    private readonly editor: PolicyEditor,
    private readonly reader: PolicyReader,
    private readonly replayer: Replayer,
    private readonly exporter: Exporter,
  ) {}

  @Endpoint('getPlan')
  async plan(@Validated() { params, reply }: Input<'getPlan'>) {
    return tagged(reply, await this.reader.existingPlan(params.plan));
  }

  @Endpoint('setPlanOverride')
  async setPlanOverride(@Validated() input: Input<'setPlanOverride'>) {
    const { operator, params, body, ifMatch, reply } = input;
    const key = { scope: 'plan', target: params.plan, pool: params.pool } as const;
    await this.editor.setOverride(operator, key, body, ifMatch);
    return tagged(reply, await this.reader.plan(params.plan));
  }

  @Endpoint('deletePlanOverride')
  async dropPlanOverride(@Validated() input: Input<'deletePlanOverride'>) {
    const { operator, params, query, ifMatch, reply } = input;
    const key = { scope: 'plan', target: params.plan, pool: params.pool } as const;
    await this.editor.deleteOverride(operator, key, query, ifMatch);
    return tagged(reply, await this.reader.plan(params.plan));
  }

  @Endpoint('getAccount')
  async account(@Validated() { params, reply }: Input<'getAccount'>) {
    return tagged(reply, await this.reader.account(params.id));
  }

  @Endpoint('updateAccount')
  async updateAccount(@Validated() input: Input<'updateAccount'>) {
    const { operator, params, body, ifMatch, reply } = input;
    await this.editor.updateAccount(operator, params.id, body, ifMatch);
    return tagged(reply, await this.reader.account(params.id));
  }

  @Endpoint('setAccountOverride')
  async setOverride(@Validated() input: Input<'setAccountOverride'>) {
    const { operator, params, body, ifMatch, reply } = input;
    const key = { scope: 'account', target: params.id, pool: params.pool } as const;
    await this.editor.setOverride(operator, key, body, ifMatch);
    return tagged(reply, await this.reader.account(params.id));
  }

  @Endpoint('deleteAccountOverride')
  async dropOverride(@Validated() input: Input<'deleteAccountOverride'>) {
    const { operator, params, query, ifMatch, reply } = input;
    const key = { scope: 'account', target: params.id, pool: params.pool } as const;
    await this.editor.deleteOverride(operator, key, query, ifMatch);
    return tagged(reply, await this.reader.account(params.id));
  }

  @Endpoint('replay')
  async replay(@Validated() input: Input<'replay'>) {
    const work = await this.replayer.start(input.body, input.signal);
    return this.exporter.work(input, work, input.query.format === 'ndjson');
  }
}
