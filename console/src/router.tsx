import type { ComponentType } from 'react';
import { createBrowserRouter, useRouteError } from 'react-router';
import { PAGES } from './api/shared';
import { ErrorState } from './components/states';
import { AccountPage } from './pages/accounts/account-page';
import { AccountsPage } from './pages/accounts/accounts-page';
import { CallsPage } from './pages/calls/calls-page';
import { ChangesPage } from './pages/changes/changes-page';
import { OverviewPage } from './pages/overview/overview-page';
import { PlansPage } from './pages/plans/plans-page';
import { TaskPage } from './pages/tasks/task-page';
import { TasksPage } from './pages/tasks/tasks-page';
import { SessionGate } from './session/session-gate';
import { Shell } from './shell/shell';

const COMPONENTS: Record<keyof typeof PAGES, ComponentType> = {
  overview: OverviewPage,
  plans: PlansPage,
  accounts: AccountsPage,
  account: AccountPage,
  calls: CallsPage,
  tasks: TasksPage,
  task: TaskPage,
  changes: ChangesPage,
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
  return createBrowserRouter([{ element, ErrorBoundary: Crash, children }]);
}
