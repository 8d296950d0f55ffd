@echo off
rem Set everything up in .venv, and open the app in a browser. Double-click it, or run:
rem   launch\app.bat [FOLDER] [--port N] [--no-browser]
setlocal
for %%i in ("%~dp0..") do set "root=%%~fi"
set "python=%root%\.venv\Scripts\python.exe"
set "stamp=%root%\.venv\installed-slides"
set PYTHONUTF8=1

fc /b "%root%\pyproject.toml" "%stamp%" >nul 2>&1 && goto run
echo Installing pollen-jax. The first time, this takes some minutes.
if not exist "%python%" py -3 -m venv "%root%\.venv"
if not exist "%python%" python -m venv "%root%\.venv"
if not exist "%python%" goto failed
"%python%" -m pip install --disable-pip-version-check --editable "%root%[slides]" || goto failed
copy /y "%root%\pyproject.toml" "%stamp%" >nul

:run
"%python%" -m pollen_jax app %*
if errorlevel 1 pause
exit /b

:failed
echo The installation failed. It needs 64-bit Python 3.11 or later, from python.org.
pause
exit /b 1
