import { render } from "preact";
import { SignIn } from "./pages/sign-in.tsx";
import { Outage, Shell } from "./shell.tsx";
import { access, resume, watchOtherTabs } from "./state/access.ts";
import { useCell } from "./state/cell.ts";
import { followLinks } from "./state/router.ts";
import { CurrentSession } from "./state/session.ts";
import { Loading } from "./ui/states.tsx";
import { applyTheme } from "./ui/theme.tsx";

function App() {
  const current = useCell(access);
  switch (current.state) {
    case "resuming":
      return current.online ? <Loading /> : <Outage />;
    case "out":
      return <SignIn notice={current.notice} />;
    case "in":
      return (
        <CurrentSession.Provider value={current.session}>
          <Shell />
        </CurrentSession.Provider>
      );
  }
}

applyTheme();
followLinks();
watchOtherTabs();
void resume();
render(<App />, document.getElementById("app") ?? document.body);
