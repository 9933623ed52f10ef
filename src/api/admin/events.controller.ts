import { Controller } from '@nestjs/common';
import { Feeds } from '../../events/feeds.js';
import { Webhooks } from '../../events/webhooks.js';
import { Endpoint, Validated, type Input } from './endpoint.js';

@Controller()
export class EventsController {
  constructor(
    private readonly feeds: Feeds,
    private readonly webhooks: Webhooks,
  ) {}

  @Endpoint('feedCalls')
  calls(@Validated() input: Input<'feedCalls'>) {
    return this.feeds.calls(input);
  }

  @Endpoint('feedChanges')
  changes(@Validated() input: Input<'feedChanges'>) {
    return this.feeds.changes(input);
  }

  @Endpoint('listWebhooks')
  // eslint-disable-next-line @typescript-eslint/no-unused-vars -- it refuses unknown parameters
  async list(@Validated() _: Input<'listWebhooks'>) {
    return { webhooks: await this.webhooks.list() };
  }

  @Endpoint('testWebhook')
  test(@Validated() { operator, params, signal }: Input<'testWebhook'>) {
    return this.webhooks.test(operator, params.name, signal);
  }
}
