import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/shell.css";
import "./styles/content.css";
import "./styles/forms.css";
import "./styles/pictures.css";
import { render } from "preact";
import { App } from "./shell/app";

render(<App />, document.body);
