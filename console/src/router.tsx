import type { ComponentType } from 'react';
import { createBrowserRouter, useRouteError } from 'react-router';
import { CallPage } from './billing/call';
import { ErrorState } from './components/states';
import { PAGES } from './contract';
import { AccountPage } from './pages/accounts/account';
import { AccountsPage } from './pages/accounts/accounts';
import { ApprovalPage } from './pages/approvals/approval';
import { ApprovalsPage } from './pages/approvals/approvals';
import { CallsPage } from './pages/calls';
import { ChangesPage } from './pages/changes/changes';
import { NotFoundPage } from './pages/not-found';
import { OverviewPage } from './pages/overview/overview';
import { PlansPage } from './pages/plans';
import { RulesPage } from './pages/rules/rules';
import { SealsPage } from './pages/changes/seals';
import { SkillsPage } from './pages/skills';
import { TaskPage } from './pages/tasks/task';
import { TasksPage } from './pages/tasks/tasks';
import { WebhooksPage } from './pages/webhooks';
import { SessionGate } from './session/session';
import { Shell } from './shell/shell';

const COMPONENTS: Record<keyof typeof PAGES, ComponentType> = {
  overview: OverviewPage,
  skills: SkillsPage,
  plans: PlansPage,
  rules: RulesPage,
  approvals: ApprovalsPage,
  approval: ApprovalPage,
  accounts: AccountsPage,
  account: AccountPage,
  calls: CallsPage,
  call: CallPage,
  tasks: TasksPage,
  task: TaskPage,
  changes: ChangesPage,
  seals: SealsPage,
  webhooks: WebhooksPage,
};

function Crash() {
  return <ErrorState error={useRouteError() as Error} onRetry={() => location.reload()} />;
}

export function createRouter() {
  const children = Object.entries(PAGES).map(([page, path]) => ({
    path,
    Component: COMPONENTS[page as keyof typeof PAGES],
    ErrorBoundary: Crash,
  }));
  const element = (
    <SessionGate>
      <Shell />
    </SessionGate>
  );
  const unknown = { path: '*', Component: NotFoundPage };
  return createBrowserRouter([{ element, ErrorBoundary: Crash, children: [...children, unknown] }]);
}
